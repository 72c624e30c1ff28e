"""Reading the file's values as the types that their annotations give."""

import dataclasses
import re
from pathlib import Path
from typing import Any, get_args, get_origin

from search.config.source import Node
from strategies.checks import checked, is_words, without_none
from strategies.errors import InputError


def read_value(annotation: Any, node: Node) -> Any:
    options = get_args(annotation)
    if Path in options and len(options) > 2:  # a keyword, or a file
        words = [word for option in options for word in get_args(option)]
        if node.value is None or str(node.value).lower() in words:
            return node.value and node.value.lower()
        return read_value(Path, node)
    required = without_none(annotation)
    if dataclasses.is_dataclass(required):
        return read_section(required, node)  # type: ignore[arg-type]
    if node.value is None and required is not annotation:
        return None
    if get_origin(required) is list:
        items = (item for item in node.items() if item.value is not None)
        return [read_value(get_args(required)[0], item) for item in items]
    if required is Path:
        return (node.base / Path(read_value(str, node)).expanduser()).resolve()
    is_text = required is str or is_words(required)
    try:
        return checked(required, node.as_written if is_text else node.plain())
    except InputError as error:
        raise node.error(str(error)) from error


def is_short_line(text: str) -> bool:
    return bool(re.fullmatch(r"[^\x00-\x1f\x7f-\x9f\udc80-\udcff]{1,100}", text))


def read_section[Section](kind: type[Section], node: Node) -> Section:
    """Fill a dataclass, whose own checks may raise `ValueError`."""
    fields = {field.name: field.type for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    values = {key: read_value(fields[key], child) for key, child in node.children(fields).items()}
    try:
        return kind(**values)
    except ValueError as error:
        raise node.error(str(error)) from error

"""Checking the user's values against type annotations."""

import dataclasses
import re
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from search.config.source import Node

Section = TypeVar("Section")
LENIENT = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True)


def read_value(annotation: Any, node: Node) -> Any:
    options = get_args(annotation)
    if Path in options and len(options) > 2:  # a keyword, or a file
        words = [word for option in options for word in get_args(option)]
        if node.value is None or str(node.value).lower() in words:
            return node.value and node.value.lower()
        return read_value(Path, node)
    if type(None) in options and len(options) == 2:
        if node.value is None and not dataclasses.is_dataclass(options[0]):
            return None
        return read_value(options[0], node)
    if dataclasses.is_dataclass(annotation):
        return read_section(annotation, node)  # type: ignore[arg-type]
    if get_origin(annotation) is list:
        return [read_value(options[0], item) for item in node.items() if item.value is not None]
    if get_origin(annotation) is Literal and all(isinstance(option, str) for option in options):
        return node.one_of(options, "value")
    if annotation is Path:
        return (node.base / Path(read_value(str, node)).expanduser()).resolve()
    raw = node.plain()
    try:
        value = TypeAdapter(annotation, config=LENIENT).validate_python(raw)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise node.error(cause + f", but is {raw!r}" * ("@" not in str(raw))) from error
    if isinstance(raw, bool) and not isinstance(value, bool):
        raise node.error(f"should be a number, but is {str(raw).lower()}")
    return value


def is_short_line(text: str) -> bool:
    return bool(re.fullmatch(r"[^\x00-\x1f\x7f-\x9f]{1,100}", text))


def read_section(kind: type[Section], node: Node) -> Section:
    """Fill a dataclass, whose own checks may raise `ValueError`."""
    fields = {field.name: field.type for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    values = {key: read_value(fields[key], child) for key, child in node.children(fields).items()}
    try:
        return kind(**values)
    except ValueError as error:
        raise node.error(str(error)) from error

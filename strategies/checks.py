"""Checking values against type annotations, for the experiment file and for Python alike."""

from collections.abc import Collection, Set
from dataclasses import fields
from difflib import get_close_matches
from functools import cache
from typing import Any, Literal, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from strategies.errors import InputError

LENIENT = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True)


def checked(annotation: Any, value: Any, key: str = "") -> Any:
    """Return `value` as that type, or raise an `InputError` that begins with `key`."""
    try:
        return _converted(annotation, value)
    except InputError as error:
        raise InputError(f"{key}: {error}." if key else str(error)) from None


def check_fields(section: Any) -> None:
    """Check and convert each field of a frozen dataclass, from its `__post_init__`."""
    for field in fields(section):
        value = checked(field.type, getattr(section, field.name), field.name)
        object.__setattr__(section, field.name, value)


def check_keys(given: Collection[str], allowed: Collection[str]) -> None:
    for key in given:
        if key not in allowed:
            raise InputError(f"{key}: unknown key. {suggest(key, allowed)}.")


def one_of(text: str, names: Collection[str], kind: str) -> str:
    """Return the name that `text` spells, in any letter case."""
    for name in sorted(names, key=lambda name: name != text):
        if name.lower() == text.lower():
            return name
    raise InputError(f"unknown {kind} {text!r}. {suggest(text, names)}")


def suggest(word: str, names: Collection[str]) -> str:
    nearest = get_close_matches(word.lower(), names, n=1, cutoff=0.5)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{hint}Valid here: {', '.join(sorted(names)) or 'nothing'}"


def without_none(annotation: Any) -> Any:
    """Return X for `X | None`, and any other annotation as it is."""
    options = get_args(annotation)
    return options[0] if options[1:] == (type(None),) else annotation


def is_words(annotation: Any) -> bool:
    return get_origin(annotation) is Literal and all(type(o) is str for o in get_args(annotation))


def _converted(annotation: Any, value: Any) -> Any:
    required = without_none(annotation)
    if value is None and required is not annotation:
        return None
    if get_origin(required) is list:
        items = value if isinstance(value, list | tuple | Set) else [value]
        return [_converted(get_args(required)[0], item) for item in items]
    if is_words(required):
        return one_of(str(value), get_args(required), "value")
    if required is str and isinstance(value, str):  # pydantic refuses a Latin-1 file name
        return value
    try:
        converted = _adapter(required).validate_python(value)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Input ").removeprefix("Value error, ")
        may_hold_a_password = "@" in str(value)
        raise InputError(cause if may_hold_a_password else f"{cause}, but is {value!r}") from error
    if isinstance(value, bool) and not isinstance(converted, bool):
        raise InputError(f"should be a number, but is {str(value).lower()}")
    return converted


@cache
def _adapter(annotation: Any) -> TypeAdapter:
    return TypeAdapter(annotation, config=LENIENT)

"""An experiment file as plain values, each of which knows where the user wrote it."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.scalarbool import ScalarBoolean

from fbod.labels.parsing import decoded
from strategies.checks import one_of, suggest
from strategies.errors import InputError

MAX_BYTES = 2**18
MAX_VALUES = 50_000  # aliases can make a few lines stand for billions


@dataclass
class Node:
    value: Any  # a scalar, or a list or dict of nodes
    key: str  # dotted
    origin: str  # file and line, or the option that set it
    base: Path  # what a path in it is relative to
    text: str | None = None  # of a scalar that YAML does not take for text

    @classmethod
    def of(cls, value: Any, key: str, file: Path) -> "Node":
        """Wrap plain values that were stored in `file`."""
        if isinstance(value, dict):
            value = {name: cls.of(child, f"{key}.{name}", file) for name, child in value.items()}
        elif isinstance(value, list):
            value = [cls.of(child, key, file) for child in value]
        return cls(value, key, str(file), file.parent)

    def error(self, cause: str) -> InputError:
        return InputError(": ".join(filter(None, [self.origin, self.key, cause.rstrip(".")])) + ".")

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value

    @property
    def as_written(self) -> Any:
        return self.plain() if self.text is None else self.text

    def child(self, key: str, value: Any) -> "Node":
        """Return a node for a value that the user implied here."""
        return Node(value, f"{self.key}.{key}".lstrip("."), self.origin, self.base)

    def children(self, allowed: Collection[str] | None = None) -> dict[str, "Node"]:
        """Return a section's keys, refusing any that is not `allowed`."""
        if not isinstance(self.value, dict | None):
            raise self.error(f"expected keys with values, not {self.plain()!r}")
        for key, child in (self.value or {}).items():
            if allowed is not None and key not in allowed:
                raise child.error(f"unknown key. {suggest(key, allowed)}")
        return dict(self.value or {})

    def items(self) -> list["Node"]:
        """Return a list's members; a single value counts as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def one_of(self, names: Collection[str], kind: str, hint: str = "") -> str:
        """Return the name that the value spells, in any letter case."""
        try:
            return one_of(str(self.as_written), names, kind)
        except InputError as error:
            raise self.error(f"{error}{hint}") from error


@dataclass(frozen=True)
class _Scalar:
    """A number, date or truth value, with its text: `1.10` may be meant as a name."""

    value: Any
    text: str

    def __str__(self) -> str:
        return self.text


class _KeepingText(RoundTripConstructor):
    def construct_object(self, node: Any, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        typed = isinstance(node, ScalarNode) and not isinstance(value, str | None)
        return _Scalar(value, node.value) if typed else value


def read_source(path: Path, overrides: Sequence[str] = ()) -> Node:
    """Read the file, then apply each `KEY=VALUE`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: over the {MAX_BYTES >> 10} KiB limit for an experiment file.")
    try:
        text = decoded(content)
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from error
    root = _parse(text, Node(None, "", str(path), path.absolute().parent), numbered=True)
    apply_overrides(root, overrides)
    return root


def apply_overrides(root: Node, overrides: Sequence[str]) -> None:
    for override in overrides:
        key, equals, text = override.partition("=")
        place = Node(None, key.strip(), "--set", Path.cwd())
        if not (place.key and equals):
            raise place.error("expected KEY=VALUE, such as training.epochs=10")
        put(root, place.key.split("."), _parse(text, place, numbered=False))


def _parse(content: str, place: Node, numbered: bool) -> Node:
    def origin(line: int) -> str:
        return f"{place.origin}:{line + 1}" if numbered else place.origin

    def convert(raw: Any, node: Node, counter: Iterator[int]) -> Node:
        if next(counter) > MAX_VALUES:
            raise place.error(f"expands to more than {MAX_VALUES} values")
        if isinstance(raw, dict | list):
            lines = getattr(raw, "lc").data or {}  # noqa: B009
            children = {}
            for key, value in raw.items() if isinstance(raw, dict) else enumerate(raw):
                child = node.child(str(key), None)
                child.origin = origin(lines[key][0]) if key in lines else node.origin
                children[str(key)] = convert(value, child, counter)
            node.value = children if isinstance(raw, dict) else list(children.values())
        elif isinstance(raw, _Scalar):
            node.value, node.text = _scalar(raw.value, node), raw.text
        else:
            node.value = _scalar(raw, node)
        return node

    yaml = YAML()
    yaml.Constructor = _KeepingText
    try:
        return convert(yaml.load(content), Node(None, place.key, place.origin, place.base), count())
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{origin(mark.line) if mark else place.origin}: bad YAML: {cause}."
        ) from error
    except RecursionError as error:
        raise place.error("nested too deeply") from error


def _scalar(raw: Any, node: Node) -> Any:
    """Strip the types by which the parser remembers how a value was written."""
    if isinstance(raw, float) and not math.isfinite(raw):
        raise node.error("must be a finite number")
    if isinstance(raw, bool | ScalarBoolean):
        return bool(raw)
    kind = next((kind for kind in (int, float) if isinstance(raw, kind)), str)
    return None if raw is None else kind(raw)


def put(parent: Node, keys: list[str], node: Node) -> None:
    if isinstance(parent.value, str):  # a bare name is short for {name: ...}
        parent.value = {"name": parent.child("name", parent.value)}
    if isinstance(parent.value, list):
        names = [str(_name_of(member).as_written) for member in parent.value]
        # A label may hold dots of its own.
        end = next((n for n in range(len(keys), 1, -1) if ".".join(keys[:n]) in names), 1)
        keys = [".".join(keys[:end]), *keys[end:]]
        key: Any = _position(parent, names, keys[0], node)
    else:
        key, parent.value = keys[0], parent.children()
        blank = Node(None, parent.child(key, None).key, node.origin, node.base)
        parent.value.setdefault(key, blank)
    if len(keys) == 1:
        parent.value[key] = node
    else:
        put(parent.value[key], keys[1:], node)


def _position(parent: Node, names: list[str], key: str, node: Node) -> int:
    """Find a list's member by its number, label or name."""
    if key in names:
        return names.index(key)
    if key.isdecimal() and int(key) < len(names):
        return int(key)
    raise node.error(f"{parent.key} has no member {key!r}. {suggest(key, names)}")


def _name_of(member: Node) -> Node:
    keys = member.value if isinstance(member.value, dict) else {}
    return keys.get("label") or keys.get("name") or member

"""What a key may take in a search: a scalar is fixed, a list a choice, {low, high} a range."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from search.config.sections import MAX_TRIALS
from search.config.source import Node
from search.config.values import read_value
from strategies.checks import without_none


@dataclass(frozen=True)
class Choice:
    values: list[Any]

    def __contains__(self, value: Any) -> bool:
        return value in self.values

    @property
    def examples(self) -> list[Any]:
        return self.values


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    step: float | None = None  # 1 for whole numbers

    def __contains__(self, value: Any) -> bool:
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return False
        return self.step is None or _is_whole((value - self.low) / self.step)

    @property
    def values(self) -> list[Any] | None:
        """Every value, if there are few enough to list."""
        if self.step is None or (self.high - self.low) / self.step > MAX_TRIALS:
            return None
        steps = round((self.high - self.low) / self.step)
        return [round(self.low + number * self.step, 12) for number in range(steps + 1)]

    @property
    def examples(self) -> list[Any]:
        return [self.low, self.high]


Dimension = Choice | Range


def read_dimension(annotation: Any, node: Node) -> Dimension:
    if isinstance(node.value, dict):
        return _read_range(annotation, node)
    kind = without_none(annotation)
    kind = get_args(kind)[0] if get_origin(kind) is Annotated else kind
    # Where a value is itself a list, only a list of lists is a choice.
    is_one_value = (get_origin(kind) or kind) in (list, tuple) and not any(
        isinstance(item.value, list) for item in node.items()
    )
    items = [node] if is_one_value else node.items()
    return choice_of([as_stored(read_value(annotation, item)) for item in items], node)


def as_stored(value: Any) -> Any:
    """Return `value` as JSON gives it back, so that a setting equals its stored self."""
    if isinstance(value, list | tuple):
        return list(map(as_stored, value))
    return str(value) if isinstance(value, Path) else value


def choice_of(values: list[Any], node: Node) -> Choice:
    if not values:
        raise node.error("the list of choices is empty")
    return Choice([value for n, value in enumerate(values) if value not in values[:n]])


def _read_range(annotation: Any, node: Node) -> Dimension:
    keys = node.children(["low", "high", "log", "step"])
    if not keys.keys() >= {"low", "high"}:
        raise node.error("a range needs both `low` and `high`")
    low, high = (read_value(annotation, keys[end]) for end in ("low", "high"))
    if not all(type(end) in (int, float) for end in (low, high)):
        raise node.error("only a number can have a range; give a list of choices")
    if low > high:
        raise node.error(f"`low` ({low:g}) is above `high` ({high:g})")
    whole = isinstance(low, int) and isinstance(high, int)
    log = "log" in keys and read_value(bool, keys["log"])
    step = read_value(int if whole else float, keys["step"]) if "step" in keys else None
    if log and (low <= 0 or step is not None):
        raise node.error("a `log` range must start above 0, and cannot have a `step`")
    if step is not None and (step <= 0 or not _is_whole((high - low) / step)):
        raise node.error(f"steps of {step:g} do not lead from {low:g} to {high:g}")
    if low == high:
        return Choice([low])
    if not whole:
        return Range(float(low), float(high), log, step)
    # Some whole numbers must be multiples, such as a crop of 32; two in a row settle the rest.
    try:
        read_value(annotation, node.child("step", low + (step or 1)))
    except ValueError as error:
        raise node.error(
            f"the range holds {low + (step or 1)}, which is not valid; set `step`"
        ) from error
    return Range(low, high, log, step or 1)


def _is_whole(number: float) -> bool:
    return math.isclose(number, round(number), abs_tol=1e-9)

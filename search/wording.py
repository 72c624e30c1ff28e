"""Figures as people read them."""

from typing import Any

LISTED = 10


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def first_few(names: list[str]) -> str:
    return ", ".join([*names[:LISTED], "..."] if len(names) > LISTED else names)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def plus_minus(mean: float | None, half: float | None) -> str:
    return "" if mean is None else f"{mean:+.0f}" + ("" if half is None else f" ± {half:.0f}")


def assignments(values: dict[str, Any], keys: list[str]) -> str:
    """Return `key=value` for those of `keys` that have a value."""
    return ", ".join(f"{key}={short(values[key])}" for key in keys if key in values)


PROTOCOLS = {
    "standard": "ap50 is VOC 2007's eleven-point AP, and ap75 and ap are COCO's, over scores above "
    "0.01. fdr and recall count scores above 0.3 at IoU above 0.2.",
    "authors": "ap50, ap75 and ap are COCO's, over scores above 0.3 (the authors' protocol). "
    "fdr and recall count those scores at IoU above 0.2.",
}

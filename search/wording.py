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
    "standard": "AP50 is VOC 2007's eleven-point AP, and AP75 and AP are COCO's, over scores above "
    "0.01. FDR and recall are at each detector's own threshold, and IoU above 0.2.",
    "authors": "AP50, AP75 and AP are COCO's, over scores above 0.3 (the authors' protocol). "
    "FDR and recall count those scores at IoU above 0.2.",
}

"""How large the labelled objects are, in the footage and in the network's input."""

from collections.abc import Sequence

import numpy as np

from fbod.data.clip import Clip
from fbod.data.letterbox import Letterbox
from fbod.errors import InputError

VANISHING_PIXELS = 2  # a box whose longer side is below this shows nothing to learn from


def box_sides(clips: Sequence[Clip], size: tuple[int, int] | None = None) -> np.ndarray:
    """Return each box's longer side: in source pixels, or fitted into `size`."""
    corners = [
        Letterbox(clip.footage.size, size or clip.footage.size).to_input(clip.objects["corners"])
        for clip in clips
    ]
    joined = np.concatenate([np.empty((0, 4)), *corners])
    return (joined[:, 2:] - joined[:, :2]).max(1)


def large_side(clips: Sequence[Clip], size: tuple[int, int]) -> float:
    """Return the side, in the input, that nine in ten boxes stay within."""
    return float(np.percentile(box_sides(clips, size), 90))


def refuse_vanishing_boxes(clips: Sequence[Clip], size: tuple[int, int], notes: list[str]) -> None:
    """A few are worth a note. If most vanish, no search could find anything."""
    lost = (box_sides(clips, size) < VANISHING_PIXELS) & (box_sides(clips) >= VANISHING_PIXELS)
    message = (
        f"At {size[0]}×{size[1]}, {lost.sum()} of {len(lost)} training boxes shrink below "
        f"{VANISHING_PIXELS} pixels. Raise data.size."
    )
    if 2 * lost.sum() > len(lost):
        raise InputError(message)
    if lost.any():
        notes.append(message)

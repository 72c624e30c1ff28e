"""How large the labelled objects are, in the footage and in the network's input."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fbod.labels.clip import Clip
from fbod.media.boxes import sizes
from fbod.media.letterbox import SIZE_MULTIPLE, Letterbox
from strategies.errors import InputError

DEFAULT_LONGEST_SIDE = 672  # the paper's
VANISHING_PIXELS = 2  # a box whose longer side is below this shows nothing to learn from


def box_sides(clips: Sequence[Clip], size: tuple[int, int] | None = None) -> np.ndarray:
    """Return each box's longer side: in source pixels, or fitted into `size`."""
    corners = [
        Letterbox(clip.footage.size, size or clip.footage.size).to_input(clip.objects["corners"])
        for clip in clips
    ]
    return sizes(np.concatenate([np.empty((0, 4)), *corners])).max(1)


def object_sizes(clips: Sequence[Clip], size: tuple[int, int]) -> tuple[float, float]:
    """Return the side, in the input, that nine in ten boxes stay within, and how much sides vary.

    That is the ratio of a large clip's median to a small one's, which loose labels do not widen.
    """
    by_clip = [box_sides([clip], size) for clip in clips if len(clip.objects)]
    small, large = np.percentile(list(map(np.median, by_clip)), [10, 90])
    return float(np.percentile(np.concatenate(by_clip), 90)), float(large / small)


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


def default_size(clips: Sequence[Clip], limit: int = DEFAULT_LONGEST_SIDE) -> tuple[int, int]:
    """Return the commonest frame size, shrunk to `limit` if it is longer."""
    source = Counter(clip.footage.size for clip in clips).most_common(1)[0][0]
    longest = min(max(source), limit)
    width, height = (
        -(-side // SIZE_MULTIPLE) * SIZE_MULTIPLE
        for side in Letterbox(source, (longest, longest)).inner
    )
    return width, height


def input_size(
    clips: Sequence[Clip], asked: tuple[int, int] | None, notes: list[str]
) -> tuple[int, int]:
    size = asked or default_size(clips)
    refuse_vanishing_boxes(clips, size, notes)
    return size

"""A clip: footage from one camera and the boxes drawn on it. A still is a clip of one frame."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from fbod.diagnostics import Diagnostics
from fbod.media.files import folded
from fbod.media.footage import Footage
from fbod.runtime.limits import usable_cores

HARDEST_GRADE = 3
ANY_CLASS = "*"  # the name of an ignored region that holds for every class
NOTHING = "\0"  # the name of a rejected box, until its clip is made

BOX = np.dtype(
    [
        ("frame", "i4"),
        ("corners", "f4", 4),
        ("grade", "i1"),
        ("name", "O"),
        ("ignored", "?"),  # neither finding nor missing it counts
        ("crowd", "?"),  # an ignored region, which may hold any number of objects
        ("class", "i2"),
    ]
)

STRETCH = 16  # frames that stay together when footage is cut down, so that `every` thins them too


@dataclass(frozen=True)
class Clip:
    name: str
    footage: Footage
    frames: np.ndarray  # numbers of the labelled frames, rising; some may hold no box
    boxes: np.ndarray  # of dtype BOX, ordered by frame
    # Frames without labels that may be learnt from, rising. Only training clips have any.
    unlabelled: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    # Of dtype BOX, ordered by frame: where a detector was wrong. Training looks there often.
    rejected: np.ndarray = field(default_factory=lambda: np.empty(0, BOX))

    @property
    def objects(self) -> np.ndarray:
        """The boxes that are not ignored."""
        return self.boxes[~self.boxes["ignored"]]

    @property
    def decoys(self) -> np.ndarray:
        """The rejected boxes in its labelled frames."""
        return self.rejected[np.isin(self.rejected["frame"], self.frames)]

    def only(self, frames: np.ndarray) -> "Clip":
        return replace(self, frames=frames, boxes=self.boxes[np.isin(self.boxes["frame"], frames)])

    def every(self, step: int, lone: float = np.inf, step_with_boxes: int | None = None) -> "Clip":
        """Keep every `step`-th labelled frame, and those `lone` frames or more from any other.

        `step_with_boxes` keeps more of the frames that show an object.
        """
        kept = _every(self.frames, step, lone)
        if step_with_boxes and len(self.objects):
            kept = np.union1d(kept, _every(np.unique(self.objects["frame"]), step_with_boxes, lone))
        return self.only(kept.astype(self.frames.dtype))

    def numbered(self, names: Sequence[str]) -> "Clip":
        """Number the boxes' classes by `names`. With one name, every box is of that class."""
        boxes = self.boxes.copy()
        if len(names) == 1:
            boxes["class"] = 0
            return replace(self, boxes=boxes)
        numbers = {folded(name): number for number, name in enumerate(names)}
        regions = np.repeat(boxes[boxes["name"] == ANY_CLASS], len(names))
        regions["class"] = np.arange(len(regions)) % len(names)
        boxes["class"] = list(map(cache(lambda name: numbers.get(folded(name), -1)), boxes["name"]))
        boxes = np.concatenate([boxes[boxes["class"] >= 0], regions])
        return replace(self, boxes=boxes[boxes["frame"].argsort(kind="stable")])


def _every(frames: np.ndarray, step: int, lone: float) -> np.ndarray:
    gaps = np.diff(frames, prepend=-1e12, append=1e12)
    kept = np.minimum(gaps[:-1], gaps[1:]) >= lone
    # Starting half a step in avoids the first frame, whose window is always incomplete.
    kept[min(step, len(kept)) // 2 :: step] = True
    return frames[kept]


def require_whole(clips: Sequence[Clip], diagnostics: Diagnostics) -> None:
    """Find damaged footage now, not when a trial comes to it."""

    def check(clip: Clip) -> None:
        with diagnostics.catching_faults():
            clip.footage.require_whole(clip.frames.tolist())

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(check, clips))

"""A clip: footage from one camera and the boxes drawn on it. A still is a clip of one frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fbod.media.footage import Footage

HARDEST_GRADE = 3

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


@dataclass(frozen=True)
class Clip:
    name: str
    footage: Footage
    frames: np.ndarray  # numbers of the labelled frames, rising; some may hold no box
    boxes: np.ndarray  # of dtype BOX, ordered by frame

    @property
    def objects(self) -> np.ndarray:
        """The boxes that are not ignored."""
        return self.boxes[~self.boxes["ignored"]]

    def only(self, frames: np.ndarray) -> "Clip":
        return replace(self, frames=frames, boxes=self.boxes[np.isin(self.boxes["frame"], frames)])

    def every(self, step: int, lone: float = np.inf) -> "Clip":
        """Keep every `step`-th labelled frame, and those `lone` frames or more from any other."""
        gaps = np.diff(self.frames, prepend=-1e12, append=1e12)
        kept = np.minimum(gaps[:-1], gaps[1:]) >= lone
        # Starting half a step in avoids the first frame, whose window is always incomplete.
        kept[min(step, len(kept)) // 2 :: step] = True
        return self.only(self.frames[kept])

    def numbered(self, names: Sequence[str]) -> "Clip":
        """Number the boxes' classes by `names`. With one name, every box is of that class."""
        boxes = self.boxes.copy()
        if len(names) == 1:
            boxes["class"] = 0
            return replace(self, boxes=boxes)
        numbers = {name: number for number, name in enumerate(names)}
        boxes["class"] = [numbers.get(name, -1) for name in boxes["name"]]
        return replace(self, boxes=boxes[boxes["class"] >= 0])

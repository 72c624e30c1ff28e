"""A clip: footage from one camera and the boxes drawn on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fbod.data.footage import Footage
from fbod.errors import InputError

MAX_BOXES_PER_FRAME = 1000
HARDEST_GRADE = 3

BOX = np.dtype([("frame", "i4"), ("corners", "f4", 4), ("grade", "i1"), ("name", "O")])


class Label(NamedTuple):
    """One box as a reader found it, in 0-based continuous corners of the source frame."""

    corners: tuple[float, float, float, float]
    name: str
    grade: int = 0


@dataclass(frozen=True)
class Clip:
    name: str
    footage: Footage
    frames: np.ndarray  # numbers of the labelled frames, rising; some may hold no box
    boxes: np.ndarray  # of dtype BOX, ordered by frame

    def every(self, step: int) -> "Clip":
        """Return the clip with only every `step`-th labelled frame."""
        # Starting half a step in avoids the first frame, whose window is always incomplete.
        frames = self.frames[min(step, len(self.frames)) // 2 :: step]
        return replace(self, frames=frames, boxes=self.boxes[np.isin(self.boxes["frame"], frames)])


def labelled_clip(
    name: str, footage: Footage, labels: Mapping[int, Sequence[Label]], origin: Path
) -> Clip:
    """Join footage with its labels by frame number. Errors name `origin`, the labels' source."""
    frames = sorted(labels)
    for frame in frames:
        if not footage.has(frame):
            raise InputError(
                f"{origin}: frame {frame} of {name} is labelled, but {footage.path} has no such "
                f"frame (it holds {len(footage)}; numbers start at 0)."
            )
        if len(labels[frame]) > MAX_BOXES_PER_FRAME:
            raise InputError(
                f"{origin}: frame {frame} of {name} has {len(labels[frame])} boxes; "
                f"the limit is {MAX_BOXES_PER_FRAME}."
            )
    rows = [(frame, box.corners, box.grade, box.name) for frame in frames for box in labels[frame]]
    boxes = np.array(rows, dtype=BOX)
    broken = boxes["frame"][~np.isfinite(boxes["corners"]).all(1)]
    if len(broken):
        raise InputError(
            f"{origin}: a corner of a box in frame {broken[0]} of {name} is not a finite number."
        )
    return Clip(name, footage, np.array(frames, dtype=np.int32), boxes)

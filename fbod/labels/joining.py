"""Joining all the labels of one video or image into its clip, and checking that they fit it."""

from collections import Counter
from collections.abc import Mapping
from operator import mul

import numpy as np

from fbod.labels.annotation import Annotation, Label
from fbod.labels.clip import BOX, NOTHING, Clip
from fbod.labels.parsing import label_errors
from fbod.media.context import MAX_REACH
from fbod.media.footage import Footage
from fbod.media.video import Video
from strategies.errors import InputError

MAX_BOXES_PER_FRAME = 1000
LENGTH_SLACK = 2  # frames, between a video and what a labelling tool counted
POINTS = "points, which data.box would turn into boxes"


def joined(
    name: str,
    footage: Footage,
    group: list[tuple[Annotation, int]],
    box: float | None,
    left_out: Counter[str],
) -> Clip:
    """`group` has each annotation with the number that it gives the first frame."""
    by_frame: dict[int, tuple[Annotation, list[Label]]] = {}
    for labels, first in group:
        for frame, boxes in _frames(labels, name, footage, first).items():
            if frame in by_frame:
                other, others = by_frame[frame]
                if not _are_jobs_of_one_task(labels, other):
                    raise InputError(
                        f"{other.origin} and {labels.origin} both label frame {frame + first} of "
                        f"{name}. Keep one."
                    )
                left_out["second labellings of frames where two jobs overlap"] += 1
                if len(others) >= len(boxes):
                    continue
            by_frame[frame] = labels, boxes
    rows, frames = [], sorted(by_frame)
    for frame in frames:
        labels, boxes = by_frame[frame]
        scale = footage.size * 2 if labels.relative else (1, 1, 1, 1)
        for corners, label, grade, ignored, crowd, point in boxes:
            x1, y1, x2, y2 = map(mul, corners, scale)
            if point and not box:
                left_out[POINTS] += 1
                continue
            grown = box / 2 if point and box else 0
            around = x1 - grown, y1 - grown, x2 + grown, y2 + grown
            rows.append((frame, around, grade, label, ignored, crowd, 0))
    if frames and isinstance(footage, Video):
        footage.require_whole([min(frames[-1] + MAX_REACH, len(footage) - 1)])
    with np.errstate(over="ignore"):  # what is too large for float32 is cut to the frame later
        records = np.array(rows, BOX)
    rejected = np.array([row[3] == NOTHING for row in rows], bool)
    return Clip(
        name, footage, np.array(frames, np.int32), records[~rejected], rejected=records[rejected]
    )


def _frames(labels: Annotation, name: str, footage: Footage, first: int) -> dict[int, list[Label]]:
    _check_fit(labels, footage)
    with label_errors(labels.origin):
        frames: Mapping[int, list[Label]] = (
            labels.fitted(footage) if labels.fitted else labels.frames
        )
    for number in frames:
        if not footage.has(number - first):
            if isinstance(footage, Video):
                footage.require_whole([number])
            raise InputError(
                f"{labels.origin}: frame {number} of {name} is labelled, but {footage.path} "
                f"has no such frame (it holds {len(footage)})."
            )
    for number, boxes in frames.items():
        if len(boxes) > MAX_BOXES_PER_FRAME:
            raise InputError(
                f"{labels.origin}: frame {number} of {name} has {len(boxes)} boxes; "
                f"the limit is {MAX_BOXES_PER_FRAME}."
            )
    empty = {frame: list[Label]() for frame in labels.empty[: len(footage)] if footage.has(frame)}
    return empty | {number - first: boxes for number, boxes in frames.items()}


def _are_jobs_of_one_task(a: Annotation, b: Annotation) -> bool:
    """CVAT's jobs overlap by a few frames, so that tracks can be joined."""
    early, late = sorted((a.empty, b.empty), key=lambda frames: frames.start)
    return bool(early) and early.start < late.start and early.stop < late.stop


def _check_fit(labels: Annotation, footage: Footage) -> None:
    if labels.size not in (None, footage.size) and labels.size and not labels.relative:
        raise InputError(
            f"{labels.origin}: its labels are for a {labels.size[0]}×{labels.size[1]} frame, "
            f"but {footage.path} is {footage.size[0]}×{footage.size[1]}."
        )
    if labels.length and abs(labels.length - len(footage)) > LENGTH_SLACK:
        raise InputError(
            f"{labels.origin}: counts {labels.length} frames in {footage.path}, which has "
            f"{len(footage)}. Are the labels for another video?"
        )

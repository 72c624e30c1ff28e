"""Whether labels count a video's frames from 0 or from 1."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation
from fbod.media.boxes import centres, sizes
from fbod.media.video import Video
from fbod.storage.cache import disk_cached
from strategies.errors import InputError

VIDEOS, FRAMES = 8, 12  # that are looked at, and of each
CLEARLY = 1.25  # how much more a box must show in one frame than in the other
MAJORITY = 4  # times the other side's votes
FAST = 0.5  # a box that moves by this share of its size would be misplaced by the wrong guess

Boxes = Mapping[int, np.ndarray]  # one box of each frame


def first_frame(clips: Sequence[tuple[Video, list[Annotation]]], diagnostics: Diagnostics) -> int:
    """A label for frame 0 settles it, or one just past the end. Else the pixels must."""
    numbers = [[frame for labels in group for frame in labels.frames] for _, group in clips]
    if not any(numbers) or any(0 in own for own in numbers):
        return 0
    if any(len(video) in own for (video, _), own in zip(clips, numbers, strict=True)):
        first = 1
    else:
        first = _by_pixels(clips[:: -(-len(clips) // VIDEOS)])
    diagnostics.remarks.append(
        f"No label is for frame 0. The frame numbers fit a start at {first}."
    )
    return first


def _by_pixels(clips: Sequence[tuple[Video, list[Annotation]]]) -> int:
    boxes = [(video, _boxes(video, group)) for video, group in clips]
    votes = [vote for video, own in boxes for vote in _votes(video, own)]
    zero, one = votes.count(0), votes.count(1)
    if one >= MAJORITY * max(zero, 0.75):
        return 1
    if zero >= MAJORITY * max(one, 0.25):
        return 0
    if MAJORITY * (zero + one) <= len(votes) and not any(_is_fast(own) for _, own in boxes):
        return 0  # the objects are in their boxes either way
    raise InputError(
        f"{clips[0][1][0].origin}: no label is for frame 0, and the pictures do not show whether "
        "a video's first frame is number 0 or 1. Set data.first_frame."
    )


def _boxes(video: Video, group: list[Annotation]) -> Boxes:
    return {
        frame: np.multiply(own[0].corners, video.size * 2 if labels.relative else 1)
        for labels in group
        for frame, own in labels.frames.items()
        if own and video.has(frame)
    }


def _is_fast(boxes: Boxes) -> bool:
    moves = [
        np.abs(centres(boxes[frame + 1]) - centres(box)).max() > FAST * max(4, *sizes(box))
        for frame, box in boxes.items()
        if frame + 1 in boxes
    ]
    return 2 * sum(moves) > len(moves)


def _votes(video: Video, boxes: Boxes) -> list[int | None]:
    """For some boxes, the start under which each shows clearly more, if it does."""
    sample = {frame: boxes[frame].tolist() for frame in sorted(boxes)[: 4 * FRAMES : 4]}

    def vote_on_numbering(_: Path) -> list[int | None]:
        wanted = sorted(filter(video.has, {f + step for f in sample for step in range(-3, 3)}))
        images = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in video.read(wanted))
        greys = dict(zip(wanted, images, strict=True))
        return [_vote(greys, frame, box) for frame, box in sample.items()]

    return disk_cached(vote_on_numbering, [video.path], sample)


def _vote(greys: Mapping[int, np.ndarray], frame: int, box: list[float]) -> int | None:
    """An object differs from the frames around it, or in a pan, from its surroundings."""
    (x1, y1, x2, y2), (height, width) = box, greys[frame].shape
    sides = np.clip([x2 - x1, y2 - y1], 6, [width, height]).astype(int)
    middle = np.clip([(x1 + x2) / 2, (y1 + y2) / 2], 0, [width, height]) - 0.5
    near = [number for number in range(frame - 3, frame + 3) if number in greys]
    views = np.array(
        [cv2.getRectSubPix(greys[n], (3 * sides).tolist(), middle.tolist()) for n in near], float
    )
    usual = np.median(views, 0)
    if np.median(np.abs(views - usual)) > 2:
        usual = np.median(views, (1, 2), keepdims=True)
    inside = np.abs(views - usual)[:, sides[1] : 2 * sides[1], sides[0] : 2 * sides[0]].mean((1, 2))
    zero, one = (inside[near.index(number)] + 1 for number in (frame, frame - 1))
    return None if max(zero, one) < CLEARLY * min(zero, one) else int(one > zero)

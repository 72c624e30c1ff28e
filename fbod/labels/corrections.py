"""Laying corrections over a data set's labels. Each clip stays in its split."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from fbod.labels.annotation import UNNAMED
from fbod.labels.clip import ANY_CLASS, Clip
from fbod.media.boxes import overlaps
from fbod.media.video import Video
from fbod.storage.hashes import file_key

Splits = dict[str, list[Clip]]
SAME_OBJECT, SAME_BOX = 0.3, 0.5  # IoUs: to accept a box that has a label, and to reject a label


def corrected(splits: Splits, corrections: list[Clip], reviewed: bool) -> Splits:
    """A review decides on single boxes. Other labels replace all that their frames hold."""
    splits = {split: list(clips) for split, clips in splits.items()}
    homes = defaultdict(list)
    for clips in splits.values():
        for number, clip in enumerate(clips):
            for key, first in _keys(clip):
                homes[key].append((clips, number, first))
    names = {clip.name for clips in splits.values() for clip in clips}
    for correction in corrections:
        parts, new = defaultdict(list), []
        for key, first in _keys(correction):
            frames = correction.frames[(correction.frames == first) | isinstance(key, str)]
            if key not in homes:
                new.append(frames)
            elif len(frames):
                clips, number, own_first = homes[key][0]
                parts[id(clips), number].append(
                    (clips, _moved(correction, frames, own_first - first))
                )
        for (_, number), own in parts.items():
            clips, joined = own[0][0], _joined([part for _, part in own])
            clips[number] = (_decided if reviewed else _replaced)(clips[number], joined)
        if new and len(frames := np.concatenate(new)):
            name = correction.name
            while name in names:
                name = f"corrected/{name}"
            names.add(name)
            splits.setdefault("train", []).append(replace(_moved(correction, frames, 0), name=name))
    return splits


def with_names(splits: Splits, names: list[str], left_out: Counter[str]) -> Splits:
    """A box that was accepted without a name gets the only one of the data set's `names`."""
    if not names or UNNAMED in names:
        return splits

    def named(clip: Clip) -> Clip:
        boxes = clip.boxes.copy()
        unnamed = boxes["name"] == UNNAMED
        if len(names) == 1:
            boxes["name"][unnamed] = names[0]
        else:
            left_out["accepted boxes with no name, among several classes"] += int(unnamed.sum())
            boxes["name"][unnamed], boxes["ignored"][unnamed] = ANY_CLASS, True
        return replace(clip, boxes=boxes)

    return {split: list(map(named, clips)) for split, clips in splits.items()}


def _keys(clip: Clip) -> Iterator[tuple[str | Path, int]]:
    """Yield what each of its files is known by, with the number of that file's first frame."""
    if isinstance(clip.footage, Video):
        yield file_key(clip.footage.path), 0
    else:
        yield from ((path, frame) for frame, path in clip.footage.by_frame.items())


def _moved(clip: Clip, frames: np.ndarray, shift: int) -> Clip:
    """Keep `frames`, and add `shift` to their numbers."""
    part = clip.only(frames)
    boxes, rejected = part.boxes, part.decoys
    boxes["frame"] += shift
    rejected["frame"] += shift
    return replace(part, frames=frames + shift, boxes=boxes, rejected=rejected)


def _joined(parts: list[Clip]) -> Clip:
    return replace(
        parts[0],
        frames=np.unique(np.concatenate([part.frames for part in parts])),
        boxes=_by_frame([part.boxes for part in parts]),
        rejected=_by_frame([part.rejected for part in parts]),
    )


def _by_frame(parts: list[np.ndarray]) -> np.ndarray:
    boxes = np.concatenate(parts)
    return boxes[boxes["frame"].argsort(kind="stable")]


def _replaced(clip: Clip, correction: Clip) -> Clip:
    return _joined([clip.only(np.setdiff1d(clip.frames, correction.frames)), correction])


def _decided(clip: Clip, review: Clip) -> Clip:
    """Where an accepted box has a label, that keeps its corners, since someone drew them."""
    boxes = clip.boxes[_partners(clip.boxes, review.rejected, SAME_BOX) < 0]
    # What an earlier review left open gives way to a decision.
    boxes = boxes[(boxes["name"] != ANY_CLASS) | (_partners(boxes, review.objects, SAME_BOX) < 0)]
    labels, accepted = np.flatnonzero(~boxes["ignored"]), review.objects
    partners = _partners(accepted, boxes[labels], SAME_OBJECT)
    renamed = (partners >= 0) & (accepted["name"] != UNNAMED)
    boxes["name"][labels[partners[renamed]]] = accepted["name"][renamed]
    undecided = review.boxes[review.boxes["ignored"] & ~np.isin(review.boxes["frame"], clip.frames)]
    added = _by_frame([accepted[partners < 0], undecided])
    return _joined([replace(clip, boxes=boxes), replace(review, boxes=added)])


def _partners(boxes: np.ndarray, others: np.ndarray, least: float) -> np.ndarray:
    """Return the place among `others` that each box overlaps most in its frame, or -1."""
    partners = np.full(len(boxes), -1)
    starts, ends = (others["frame"].searchsorted(boxes["frame"], s) for s in ("left", "right"))
    for number in np.flatnonzero(ends > starts):
        shares = overlaps(
            boxes["corners"][number], others["corners"][starts[number] : ends[number]]
        )
        if shares.max() > least:
            partners[number] = starts[number] + shares.argmax()
    return partners

"""Asking a strategy for other labels, and finding the pixels that each peer then trains on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from operator import add

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from fbod.batching.batches import Batch, Slots
from fbod.batching.frameset import FrameSet
from fbod.batching.patches import MARGIN
from fbod.inference.runner import Runner
from fbod.labels.clip import BOX
from fbod.media.boxes import centres
from fbod.training.loader import BatchLoader
from fbod.training.survey import boxes_in, moments, surveyed, tracks_in, usable_frames
from strategies import Boxes, Findings, Scores, StrategyError
from strategies.boxes import NEW

CORNERS = ("x1", "y1", "x2", "y2")
SAME_PATCH = MARGIN / 3  # input pixels that a box may move and keep its patches


def findings_of(
    peers: Sequence[Runner], frames: FrameSet, scores: list[Scores], progress: float
) -> Findings:
    labels = Boxes.of_labels(
        scores[0], torch.tensor(tracks_in(frames, frames.labels, frames.box_windows))
    )
    detect = cache(partial(surveyed, peers, frames))
    return Findings(labels, _regions(frames), scores, progress, detect)


@dataclass(frozen=True)
class RelabelledLoader:
    """Its batches name each box by the label that it stands for."""

    loader: BatchLoader
    frames: FrameSet
    sources: Tensor  # each box's place among the labels, or NEW; and one more NEW, for padding

    def epoch(self, seed: int, steps: int) -> Iterator[tuple[Batch, Slots]]:
        for batch, slots in self.loader.epoch(seed, steps):
            yield batch, slots._replace(box_ids=self.sources[slots.box_ids])


def relabelled_loaders(
    loader: BatchLoader, frames: FrameSet, by_peer: Sequence[Boxes]
) -> list[RelabelledLoader]:
    """All peers share one set of pixels: that of `frames`, if boxes have only moved a little."""
    by_peer = [_inside(boxes, frames) for boxes in by_peer]
    everyones = reduce(add, by_peer)
    if _fit_the_patches(everyones, frames):
        shared, spots = frames, [boxes.box_id.numpy() for boxes in by_peer]
    else:
        shared, spots = frames_with(by_peer, frames)
    if not len(shared):
        return []
    loaders = []
    for boxes, own in zip(by_peer, spots, strict=True):
        # In a frame that only another peer was given, its objects are no background.
        taught = np.isin(everyones.moments, np.append(moments(frames), boxes.moments))
        regions = everyones[torch.tensor(~taught)].ignoring() + _regions(frames)
        joined = boxes + regions
        order = joined.moments.argsort(stable=True)
        joined, own = joined[order], np.pad(own, (0, len(regions)))[order.numpy()]
        windows = moments(shared).searchsorted(joined.moments.numpy())
        relabelled = shared.relabelled(_records(joined), windows, own)
        sources = torch.tensor(np.append(_places(joined[~joined.ignored], frames), NEW))
        loaders.append(RelabelledLoader(loader.of(relabelled), relabelled, sources))
    return loaders


def relabelled_table(by_peer: Sequence[Boxes], frames: FrameSet, epoch: int) -> pa.Table:
    """Return a row for each box that a peer trains on or ignores."""
    boxes = reduce(add, by_peer)
    clips = pa.DictionaryArray.from_arrays(boxes.clip.int().numpy(), pa.array(frames.clip_names))
    return pa.table(
        {
            "epoch": np.full(len(boxes), epoch, np.int32),
            "peer": np.arange(len(by_peer), dtype=np.int8).repeat(list(map(len, by_peer))),
            "box_id": boxes.box_id.int().numpy(),
            "clip": clips,
            "frame": boxes.frame.int().numpy(),
            **dict(zip(CORNERS, boxes.corners.float().T.numpy().copy(), strict=True)),
            "class": boxes.classes.short().numpy(),
            "score": boxes.score.float().numpy(),
            "track": boxes.track.int().numpy(),
            "ignored": boxes.ignored.numpy(),
            "labelled": np.isin(boxes.moments, moments(frames)),
        }
    )


def boxes_by_peer(table: pa.Table, peers: int) -> list[Boxes]:
    """Undo `relabelled_table`."""
    table = table.append_column("number", table["clip"].combine_chunks().indices)
    columns = "number", "frame", "class", "score", "track", "box_id", "ignored", "labelled", "peer"
    clip, *others, peer = (torch.tensor(table[key].to_numpy()) for key in columns)
    boxes = Boxes(
        torch.tensor(np.column_stack([table[key] for key in CORNERS])), clip.long(), *others
    )
    return [boxes[peer == number] for number in range(peers)]


def _regions(frames: FrameSet) -> Boxes:
    labels, _, windows = frames.ignored
    return boxes_in(frames, labels, windows, np.arange(len(labels))).ignoring()


def _inside(boxes: Boxes, frames: FrameSet) -> Boxes:
    """Refuse frames that are not for training, and cut the boxes to their frames."""
    usable = [clip * 2**32 + own.astype(int) for clip, (own, _) in enumerate(usable_frames(frames))]
    if not np.isin(boxes.moments, np.concatenate(usable)).all():
        raise StrategyError("its relabel gave a box in a frame that is not for training")
    if ((boxes.classes < 0) | (boxes.classes >= frames.classes)).any():
        raise StrategyError("its relabel gave a class that the data set does not have")
    limits = torch.tensor([fit.source * 2 for fit in frames.letterboxes])[boxes.clip]
    corners = boxes.corners.float().clamp(min=0).minimum(limits)
    return replace(boxes, corners=corners)[(corners[:, 2:] > corners[:, :2]).all(1)]


def _places(boxes: Boxes, frames: FrameSet) -> np.ndarray:
    ids = boxes.box_id.numpy()
    return np.where(ids == NEW, NEW, frames.box_numbers.searchsorted(ids))


def _fit_the_patches(boxes: Boxes, frames: FrameSet) -> bool:
    in_labelled_frames, boxes = np.isin(boxes.moments, moments(frames)).all(), boxes[~boxes.ignored]
    if not in_labelled_frames or (boxes.box_id == NEW).any():
        return False
    places = _places(boxes, frames)
    scales = np.array([fit.scale for fit in frames.letterboxes])[boxes.clip.numpy(), None]
    moves = np.abs(boxes.centres.numpy() - centres(frames.labels["corners"][places])) * scales
    same_frames = np.array_equal(boxes.moments, moments(frames)[frames.box_windows[places]])
    return same_frames and bool((moves <= SAME_PATCH).all())


def frames_with(by_peer: list[Boxes], frames: FrameSet) -> tuple[FrameSet, list[np.ndarray]]:
    """Return frames that hold all peers' boxes, and each box's number in them."""
    boxes = reduce(add, by_peer)
    order = boxes.moments.argsort(stable=True)
    boxes = boxes[order]
    numbers = ((~boxes.ignored).cumsum(0) - 1)[order.argsort()]
    records, clips = _records(boxes), []
    ends = boxes.clip.numpy().searchsorted(np.arange(len(frames.clips) + 1))
    for number, windows in enumerate(frames.by_clip(np.arange(len(frames)))):
        own = records[ends[number] : ends[number + 1]]
        taught = np.union1d(frames.window_frames[windows], own["frame"])
        clips.append(replace(frames.clips[number], frames=taught, boxes=own))
    shared = FrameSet(clips, frames.size, frames.classes, cached=False)
    return shared, [own.numpy() for own in numbers.split(list(map(len, by_peer)))]


def _records(boxes: Boxes) -> np.ndarray:
    records = np.zeros(len(boxes), BOX)
    records["frame"], records["corners"] = boxes.frame, boxes.corners
    records["class"], records["ignored"] = boxes.classes, boxes.ignored
    return records

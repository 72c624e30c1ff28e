"""The scoring pass: every peer's confidence and loss for every training box."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from fbod.batching.batches import Batch, batches
from fbod.batching.frameset import FrameSet
from fbod.batching.views import crops_around, whole_frames
from fbod.inference.runner import Runner, collect, in_full_batches


def score_boxes(peers: Sequence[Runner], frames: FrameSet, crop: int | None) -> Tensor:
    """Return (peers, 2, boxes), unaugmented: on whole frames, or on a crop around each box."""
    return _measured(peers, frames, crop, Runner.score, rows=2)


def locate_boxes(peers: Sequence[Runner], frames: FrameSet, crop: int | None) -> Tensor:
    """Return (peers, boxes, 5): each peer's own corners, in source pixels, and their score."""
    located = _measured(peers, frames, crop, Runner.locate, rows=5).mT.contiguous()
    for own in located.numpy():
        own[:, :4] = frames.in_source_pixels(own[:, :4] + frames.boxes, frames.box_windows)
    return located


def _measured(
    peers: Sequence[Runner],
    frames: FrameSet,
    crop: int | None,
    measure: Callable[[Runner, Batch], Tensor],
    rows: int,
) -> Tensor:
    if not len(frames.boxes):
        return torch.empty(len(peers), rows, 0)
    frame_pixels = np.count_nonzero(frames.box_counts) * math.prod(frames.size)
    if crop and len(frames.boxes) * crop**2 > frame_pixels and frames.store(crop).sites is None:
        crop = None  # in crowded frames, the crops would hold more pixels than the frames do
    first = peers[0]
    context = first.detector.context
    # A frame without boxes has nothing to score.
    items = np.arange(len(frames.boxes)) if crop else np.flatnonzero(frames.box_counts)
    parts = []
    for part, _ in in_full_batches(items, first.batch_size((crop, crop) if crop else frames.size)):
        if crop:
            views = crops_around(frames, part, crop, context)
        else:
            views = whole_frames(frames, part, context)
        ((batch, slots),) = batches(frames, views, len(views), first.device)
        wanted = slots.box_ids == torch.as_tensor(part)[:, None] if crop else slots.box_ids >= 0
        parts.append((slots.box_ids[wanted], wanted, [measure(peer, batch) for peer in peers]))

    scores = torch.empty(len(peers), rows, len(frames.boxes))
    for box_ids, wanted, results in parts:
        scores[:, :, box_ids] = collect(peers, results)[:, :, wanted]
    return scores

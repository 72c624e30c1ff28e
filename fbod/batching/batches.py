"""Turning planned views into batches of tensors on the device."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fbod.batching.frameset import IGNORED, PADDING, FrameSet
from fbod.batching.views import Views
from fbod.media.boxes import sizes

TURNS: list[Callable[[Tensor], Tensor]] = [
    lambda t: t.flip(-1),
    lambda t: t.flip(-2),
    lambda t: t.mT,
]


class Batch(NamedTuple):
    windows: Tensor  # (B, frames, 3, H, W) uint8
    effects: Tensor  # (B, any) for the augmentation
    boxes: Tensor  # (B, M, 4)
    valid: Tensor  # (B, M)
    longest_side: int
    classes: Tensor  # (B, M)
    ignored: Tensor | None  # (B, M); None if the data set has no such box


class Slots(NamedTuple):
    """What the host knows of a batch's (B, M) slots."""

    box_ids: Tensor  # -1 where there is no box to learn
    scorable: Tensor


def batches(
    frames: FrameSet, views: Views, batch_size: int, device: torch.device, zoomed: bool = False
) -> Iterator[tuple[Batch, Slots]]:
    """Yield `views` in batches. On a GPU their shapes are the same for all views of `frames`."""
    box_ids, boxes, scorable = views.box_ids, views.boxes, views.centred_boxes()
    if device.type == "cuda":
        padding = [(0, 0), (0, frames.most_boxes - box_ids.shape[1])]
        box_ids = np.pad(box_ids, padding, constant_values=PADDING)
        scorable, boxes = np.pad(scorable, padding), np.pad(boxes, [*padding, (0, 0)])
        longest_side = max(views.size) if zoomed else frames.longest_side
    else:
        longest_side = sizes(boxes)[box_ids >= 0].max(initial=1)

    classes = np.zeros_like(box_ids)
    classes[box_ids >= 0] = frames.labels["class"][box_ids[box_ids >= 0]]
    tensors = (
        _gather_windows(views, device),
        torch.as_tensor(views.effects, dtype=torch.float32).to(device),
        torch.as_tensor(boxes, dtype=torch.float32).to(device),
        torch.as_tensor(box_ids >= 0).to(device),
        torch.as_tensor(classes).to(device),
        torch.as_tensor(box_ids == IGNORED).to(device),
        torch.as_tensor(box_ids.clip(min=PADDING)),
        torch.as_tensor(scorable),
    )
    for windows, effects, corners, valid, kinds, ignored, *slots in zip(
        *(t.split(batch_size) for t in tensors), strict=True
    ):
        ignored = ignored if frames.has_ignored else None
        batch = Batch(windows, effects, corners, valid, math.ceil(longest_side), kinds, ignored)
        yield batch, Slots(*slots)


def _gather_windows(views: Views, device: torch.device) -> Tensor:
    windows = views.pixels.cut(views.rows, views.origins, views.size, device)
    for turn, marks in zip(TURNS, [*views.flips.T, views.swaps], strict=True):
        if marks is not None and len(turned := np.flatnonzero(marks)):
            chosen = torch.as_tensor(_indexable(windows)[turned])
            _indexable(windows)[turned] = _indexable(turn(chosen))
    return windows


def _indexable(tensor: Tensor) -> Any:
    """On the host, NumPy copies whole lines where torch goes byte by byte: up to 8 times faster."""
    return tensor if tensor.is_cuda else tensor.numpy()

"""RetinaNet's anchors: their shapes, which box each learns, and offsets from them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fbod.media.boxes import centres, iou, sizes
from fbod.models.detector import Targets
from fbod.models.geometry import cell_centres

STRIDES = (8, 16, 32, 64, 128)
SCALES, ASPECTS = (1, 2 ** (1 / 3), 2 ** (2 / 3)), (0.5, 1, 2)
PER_CELL = len(SCALES) * len(ASPECTS)
POSITIVE_IOU, NEGATIVE_IOU = 0.5, 0.4
LARGEST_LOG_SCALE = math.log(1000 / 16)


class Assignment(NamedTuple):
    own: Tensor  # (B, M, anchors) each box's own: IoU of at least 0.5, else its best
    owner: Tensor  # (B, anchors) the slot of the box that a positive anchor learns
    positive: Tensor  # (B, anchors)
    negative: Tensor  # an anchor that is neither is ignored


def anchor_shapes(side_in_cells: float) -> Tensor:
    """Return (9, 4) corners around a cell's centre, in cells."""
    halves = [
        (side_in_cells * scale / aspect**0.5 / 2, side_in_cells * scale * aspect**0.5 / 2)
        for aspect in ASPECTS
        for scale in SCALES
    ]
    return torch.tensor([(-x, -y, x, y) for x, y in halves])


def anchors_on(levels: Sequence[Tensor], shapes: Tensor) -> Tensor:
    """Return (anchors, 4): by level, row, column and shape."""
    return torch.cat(
        [
            (cell_centres(level, stride).repeat(1, 1, 2)[:, :, None] + stride * shapes).view(-1, 4)
            for level, stride in zip(levels, STRIDES, strict=True)
        ]
    )


@torch.no_grad()
def assign(anchors: Tensor, targets: Targets) -> Assignment:
    overlap = iou(targets.boxes[:, :, None], anchors) * targets.valid[..., None]
    best = (overlap == overlap.amax(-1, keepdim=True)) & (overlap > 0)
    own = (overlap >= POSITIVE_IOU) | best
    # A box's best anchor goes to it even if another overlaps that more, or it might have none.
    claim, owner = (own * (overlap + best)).max(1)
    return Assignment(own, owner, claim > 0, (overlap.amax(1) < NEGATIVE_IOU) & (claim == 0))


def decode(anchors: Tensor, offsets: Tensor) -> Tensor:
    centre = centres(anchors) + offsets[..., :2] * sizes(anchors)
    # Beyond the limit the value is cut but the gradient is not, so that the box can come back.
    log_scale = offsets[..., 2:] - (offsets[..., 2:].detach() - LARGEST_LOG_SCALE).relu()
    half = sizes(anchors) * log_scale.exp() / 2
    return torch.cat([centre - half, centre + half], dim=-1)


def offset_error(anchors: Tensor, boxes: Tensor, wanted: Tensor) -> Tensor:
    """Return the L1 distance between two sets of boxes' offsets from `anchors`."""
    shift = (centres(boxes) - centres(wanted)) / sizes(anchors)
    scale = sizes(boxes).clamp(min=1e-3).log() - sizes(wanted).clamp(min=1e-3).log()
    return (shift.abs() + scale.abs()).sum(-1)

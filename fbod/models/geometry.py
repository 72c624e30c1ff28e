"""Overlap of paired boxes, and the cells of an output map that lie under each box."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from fbod.media.boxes import EPSILON, centres, iou, sizes
from fbod.models.detector import Targets


def ciou(a: Tensor, b: Tensor) -> Tensor:
    """Complete IoU. Unlike torchvision's, its aspect term passes gradient, as in the paper."""
    overlap = iou(a, b)
    hull = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    diagonal = hull.clamp(min=0).square().sum(-1).clamp(min=EPSILON)
    distance = (centres(a) - centres(b)).square().sum(-1)
    aspect = 4 / math.pi**2 * (_angle(a) - _angle(b)).square()
    return (
        overlap - distance / diagonal - aspect.square() / (1 - overlap + aspect).clamp(min=EPSILON)
    )


def cell_centres(maps: Tensor, stride: int) -> Tensor:
    """Return the (rows, columns, 2) x and y, in input pixels, of (..., rows, columns) `maps`."""
    y, x = ((torch.arange(n, device=maps.device) + 0.5) * stride for n in maps.shape[-2:])
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1)


def _angle(boxes: Tensor) -> Tensor:
    width, height = sizes(boxes).unbind(-1)
    return torch.atan(width / height.clamp(min=EPSILON))


@dataclass(frozen=True)
class Patches:
    """K cells at each of the (B, M) boxes, so that work grows with boxes and not with the map."""

    index: Tensor  # (B, M, K) into the flattened map
    mask: Tensor  # (B, M, K) the box's candidates: the cells under it and the next ones out
    x: Tensor  # (B, M, 1, columns) cell centres in input pixels
    y: Tensor  # (B, M, rows, 1)
    cells: int  # in the whole map

    @classmethod
    def under(cls, targets: Targets, logits: Tensor, stride: int) -> "Patches":
        rows, columns = logits.shape[1:]
        reach = targets.longest_side // stride + 3
        x1, y1, x2, y2 = (targets.boxes / stride - 0.5).unbind(-1)
        column, in_columns = _span(x1, x2, reach, columns)
        row, in_rows = _span(y1, y2, reach, rows)
        column, row = column[:, :, None, :], row[:, :, :, None]
        mask = (in_rows[:, :, :, None] & in_columns[:, :, None, :]).flatten(2)
        return cls(
            index=(row * columns + column).flatten(2),
            mask=mask & targets.valid[..., None],
            x=(column + 0.5) * stride,
            y=(row + 0.5) * stride,
            cells=rows * columns,
        )

    def gather(self, values: Tensor) -> Tensor:
        """Read (B, cells) values as (B, M, K)."""
        return values.gather(1, self.index.flatten(1)).view_as(self.index)

    def gather_boxes(self, boxes: Tensor) -> Tensor:
        """Read (B, rows, columns, 4) boxes as (B, M, K, 4)."""
        index = self.index.flatten(1)[..., None].expand(-1, -1, 4)
        return boxes.flatten(1, 2).gather(1, index).view(*self.index.shape, 4)

    def scatter(self, values: Tensor, reduce: str) -> Tensor:
        """Reduce (B, M, K) values of at least 0 into (B, cells), by "sum" or "amax"."""
        values = values.float().flatten(1)
        empty = values.new_zeros(len(values), self.cells)
        return empty.scatter_reduce_(1, self.index.flatten(1), values, reduce)


def _span(low: Tensor, high: Tensor, reach: int, size: int) -> tuple[Tensor, Tensor]:
    steps = torch.arange(min(reach, size), device=low.device)
    cells = low.floor().clamp(min=0).long()[..., None] + steps
    inside = cells <= high.ceil().clamp(max=size - 1)[..., None]
    # Wrapping, where clamping would pile the unused cells onto one address that writes queue for.
    return cells % size, inside


def positive_loss(probability: Tensor, overlap: Tensor) -> Tensor:
    """The bounded loss l of a positive anchor, from its probability and its CIoU."""
    return ((1 - probability).square() + (1 - overlap) / 2) / 2


def box_scores(probability: Tensor, loss: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
    """Reduce (B, M, K) values over each box's `own` anchors to its confidence and loss."""
    return (probability * own).amax(-1), (loss * own).sum(-1) / own.sum(-1).clamp(min=1)

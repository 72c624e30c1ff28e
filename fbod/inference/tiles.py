"""Cutting a large frame into overlapping tiles, so that it is seen at its full resolution."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from fbod.media.boxes import centres
from fbod.media.letterbox import SIZE_MULTIPLE, Letterbox

OVERLAP = 96  # at least: an object up to this size is whole in the tile that it belongs to


@dataclass(frozen=True)
class Tiling:
    fit: Letterbox
    tiles: list[tuple[slice, slice]]  # rows and columns
    owned: Tensor  # (tiles, 4): a detection counts in the tile that owns its centre

    @classmethod
    def of(cls, source: tuple[int, int], tile: tuple[int, int], zoom: float) -> "Tiling":
        width, height = (math.ceil(side * zoom / SIZE_MULTIPLE) * SIZE_MULTIPLE for side in source)
        columns, rows = _spans(width, tile[0]), _spans(height, tile[1])
        return cls(
            Letterbox(source, (width, height), zoom),
            [(row, column) for row, _, _ in rows for column, _, _ in columns],
            torch.tensor([(x1, y1, x2, y2) for _, y1, y2 in rows for _, x1, x2 in columns]),
        )

    def cut(self, planes: list[np.ndarray]) -> list[list[np.ndarray]]:
        return [[frame[:, rows, columns] for frame in planes] for rows, columns in self.tiles]

    def joined(self, candidates: Tensor) -> Tensor:
        """Turn the tiles' (tiles, K, 7) candidates into the frame's (1, any, 7)."""
        origins = torch.tensor([(columns.start, rows.start) * 2 for rows, columns in self.tiles])
        candidates[..., :4] += origins[:, None]
        points = centres(candidates[..., :4])
        own = (points >= self.owned[:, None, :2]) & (points < self.owned[:, None, 2:])
        return candidates[own.all(-1)][None]


def _spans(length: int, tile: int) -> list[tuple[slice, float, float]]:
    """Return each tile's pixels along one side, and from where to where it owns them."""
    tile = min(max(tile, 2 * OVERLAP), length)
    starts = [*range(0, length - tile, tile - OVERLAP), length - tile] if tile < length else [0]
    # A few pixels are owned twice, as two tiles may each put a centre on the other's side.
    borders = [(a + tile + b) / 2 for a, b in pairwise(starts)]
    lows, highs = [-np.inf, *(b - 4 for b in borders)], [*(b + 4 for b in borders), np.inf]
    return [(slice(s, s + tile), a, b) for s, a, b in zip(starts, lows, highs, strict=True)]

"""Squares of a frame that are searched apart: tiles that cover it, or crops around some points."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fbod.batching.patches import scoring_origins
from fbod.media.boxes import centres
from fbod.media.letterbox import SIZE_MULTIPLE, Letterbox

OVERLAP = 96  # at least: an object up to this size is whole in the tile that it belongs to
EDGE = 12  # of a crop, in which it knows too little of the surroundings


@dataclass(frozen=True)
class Tiling:
    fit: Letterbox
    tiles: np.ndarray  # (tiles, 4) corners
    owned: np.ndarray  # (tiles, 4): a detection counts in the tile that owns its centre

    @classmethod
    def of(cls, source: tuple[int, int], tile: tuple[int, int], zoom: float) -> "Tiling":
        width, height = (math.ceil(side * zoom / SIZE_MULTIPLE) * SIZE_MULTIPLE for side in source)
        columns, rows = _spans(width, tile[0]), _spans(height, tile[1])
        both = np.array([np.column_stack([x, y]).ravel() for y in rows for x in columns])
        return cls(Letterbox(source, (width, height), zoom), both[:, :4].astype(int), both[:, 4:])

    @classmethod
    def around(cls, points: np.ndarray, side: int, fit: Letterbox) -> "Tiling":
        """Points that are close together share a crop."""
        middles: list[list[float]] = []
        for x, y in points.tolist():
            if not any(max(abs(x - a), abs(y - b)) < side / 6 for a, b in middles):
                middles.append([x, y])
        origins = scoring_origins(np.reshape(middles, (-1, 2)), side, fit.target).astype(int)
        low = np.array(list(dict.fromkeys(map(tuple, origins.tolist()))), int).reshape(-1, 2)
        high = low + side
        owned = (
            np.where(low > 0, low + EDGE, -np.inf),
            np.where(high < fit.target, high - EDGE, np.inf),
        )
        return cls(fit, np.hstack([low, high]), np.hstack(owned))

    def cut(self, planes: list[np.ndarray]) -> list[list[np.ndarray]]:
        corners = self.tiles.tolist()
        return [[frame[:, y1:y2, x1:x2] for frame in planes] for x1, y1, x2, y2 in corners]

    def joined(self, candidates: np.ndarray) -> np.ndarray:
        """Turn the tiles' (tiles, K, 7) candidates into the frame's (any, 7)."""
        candidates[..., :4] += self.tiles[:, None, [0, 1, 0, 1]]
        points = centres(candidates[..., :4])
        own = (points >= self.owned[:, None, :2]) & (points < self.owned[:, None, 2:])
        return candidates[own.all(-1)]


def _spans(length: int, tile: int) -> list[tuple[float, float, float, float]]:
    """Return where each tile starts and ends along one side, and from where to where it owns."""
    tile = min(max(tile, 2 * OVERLAP), length)
    starts = [*range(0, length - tile, tile - OVERLAP), length - tile] if tile < length else [0]
    # A few pixels are owned twice, as two tiles may each put a centre on the other's side.
    borders = [(a + tile + b) / 2 for a, b in pairwise(starts)]
    lows, highs = [-np.inf, *(b - 4 for b in borders)], [*(b + 4 for b in borders), np.inf]
    return [(s, s + tile, a, b) for s, a, b in zip(starts, lows, highs, strict=True)]

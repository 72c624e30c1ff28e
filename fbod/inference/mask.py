"""An image that is black where nothing is to be reported."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fbod.media.boxes import centres
from fbod.media.footage import read_image
from fbod.media.sources import Source
from strategies.errors import InputError

BLACK = 16  # and below: a JPEG's black is not quite 0
SAME_SHAPE = 0.02


@dataclass(frozen=True)
class Mask:
    path: Path
    watched: np.ndarray  # (height, width)

    @classmethod
    def read(cls, path: Path) -> "Mask":
        if not (watched := read_image(path).max(2) > BLACK).any():
            raise InputError(f"{path}: is black all over. Make it white where to watch.")
        return cls(path, watched)

    def require_fit(self, source: Source) -> None:
        (height, width), size = self.watched.shape, source.size
        if abs(width * size[1] / (height * size[0]) - 1) > SAME_SHAPE:
            raise InputError(
                f"{self.path}: is {width}×{height}, which is not the shape of {source.path}, "
                f"{size[0]}×{size[1]}."
            )

    def lets_through(self, boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Judge each box in a frame of `size` by its centre."""
        shape = np.array(self.watched.shape[::-1])
        x, y = (centres(boxes) * shape / size).astype(int).clip(0, shape - 1).T
        return self.watched[y, x]

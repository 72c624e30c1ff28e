"""Fitting frames of any size into the network's input, and boxes there and back."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Interval, MultipleOf

GREY = 128
SIZE_MULTIPLE = 32

Side = Annotated[int, Interval(ge=SIZE_MULTIPLE, le=8192), MultipleOf(SIZE_MULTIPLE)]


@dataclass(frozen=True)
class Letterbox:
    source: tuple[int, int]  # width, height
    target: tuple[int, int]
    zoom: float | None = None  # in place of filling the target

    @property
    def inner(self) -> tuple[int, int]:
        """The size of the picture between the grey bars."""
        (width, height), (room_x, room_y) = self.source, self.target
        if self.zoom:
            return max(1, round(width * self.zoom)), max(1, round(height * self.zoom))
        # Whole numbers only: in floats, 720 * (672 / 1280) may floor to 377.
        if room_x * height <= room_y * width:
            return room_x, max(1, height * room_x // width)
        return max(1, width * room_y // height), room_y

    @property
    def scale(self) -> float:
        return max(self.inner) / max(self.source)

    @property
    def offset(self) -> tuple[int, int]:
        return (self.target[0] - self.inner[0]) // 2, (self.target[1] - self.inner[1]) // 2

    @property
    def picture(self) -> np.ndarray:
        """The corners of the picture in the input."""
        return np.concatenate([self.offset, np.add(self.offset, self.inner)])

    def to_input(self, corners: np.ndarray) -> np.ndarray:
        return (corners * self._scale + self.offset * 2).astype(np.float32)

    def to_source(self, corners: np.ndarray) -> np.ndarray:
        return ((corners - self.offset * 2) / self._scale).astype(np.float32)

    def planes(self, image: np.ndarray) -> np.ndarray:
        """Turn a BGR image of the source size into (3, height, width) RGB of the target size."""
        (width, height), (left, top) = self.inner, self.offset
        # Below half size, bilinear sampling would skip pixels, and with them the smallest objects.
        # Halving in steps is five times faster than averaging by area.
        while (size := image.shape[1::-1]) != (width, height):
            image = cv2.resize(image, (max(width, -(-size[0] // 2)), max(height, -(-size[1] // 2))))
        planes = np.full((3, *self.target[::-1]), GREY, np.uint8)
        blue, green, red = planes[::-1, top : top + height, left : left + width]
        cv2.split(image, [blue, green, red])
        return planes

    @property
    def _scale(self) -> np.ndarray:
        return np.tile(np.divide(self.inner, self.source), 2)

"""One decoded frame, from whatever source."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from strategies.errors import InputError

USUAL_RATE = 25.0  # frames a second, where the footage does not say
MAX_SIDE = 16_384


class Frame(NamedTuple):
    number: int
    seconds: float
    image: np.ndarray  # BGR


def levels_of(images: Sequence[np.ndarray]) -> np.ndarray:
    """Return the darkest and brightest value: a thermal camera uses a small part of its 16 bits."""
    return np.array([min(map(np.min, images)), max(map(np.max, images))], float)


def to_bgr(image: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Stretch `levels` to 8 bits. A clip has one pair, or its frames' differences would flicker."""
    if image.dtype != np.uint8:
        low, high = levels.tolist()
        stretched = (image.astype(np.float32) - low) * (255 / ((high - low) or 1))
        image = cv2.convertScaleAbs(stretched.clip(min=0))
    return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)


def within_limit(size: tuple[int, int], path: Path) -> tuple[int, int]:
    if max(size) > MAX_SIDE:
        raise InputError(f"{path}: is {size[0]}×{size[1]}; the limit is {MAX_SIDE} pixels a side.")
    return size

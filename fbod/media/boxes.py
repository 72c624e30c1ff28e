"""Boxes as (..., 4) corners, in NumPy or torch."""

import numpy as np
from torch import Tensor


def sizes[Array: (np.ndarray, Tensor)](boxes: Array) -> Array:
    return boxes[..., 2:] - boxes[..., :2]


def centres[Array: (np.ndarray, Tensor)](boxes: Array) -> Array:
    return (boxes[..., 2:] + boxes[..., :2]) / 2

"""Boxes as (..., 4) corners, in NumPy or torch."""

import numpy as np
import torch
from torch import Tensor

EPSILON = 1e-6


def sizes[Array: (np.ndarray, Tensor)](boxes: Array) -> Array:
    return boxes[..., 2:] - boxes[..., :2]


def centres[Array: (np.ndarray, Tensor)](boxes: Array) -> Array:
    return (boxes[..., 2:] + boxes[..., :2]) / 2


def iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU of (..., 4) corners, pair by pair. An inverted box overlaps nothing."""
    sides = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])
    shared = _product(sides.clamp(min=0))
    union = _product(sizes(a)) + _product(sizes(b)) - shared
    return shared / union.clamp(min=EPSILON)


def overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    return iou(torch.tensor(box.copy()), torch.tensor(others.copy())).numpy()


def _product(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]  # the backward pass of `prod` cannot be captured

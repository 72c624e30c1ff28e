"""From a detector's candidates to its detections: the score cut and non-maximum suppression."""

import numpy as np
import torch
from torch import Tensor

DETECTION = np.dtype([("window", "i4"), ("corners", "f4", 4), ("score", "f4"), ("class", "i2")])

MIN_SCORE = 0.01
LEAST_NAMED = 0.1  # naming a detection costs half as much as searching a frame
MAX_DETECTIONS = 300  # per frame


def nms_by_class(candidates: Tensor, nms_iou: float, spacing: float = 1e6) -> Tensor:
    """Return the rows to keep, by falling score. Classes are moved `spacing` pixels apart."""
    from torchvision.ops import nms  # a second to import, which checking a file need not pay

    return nms(candidates[:, :4] + candidates[:, 5:6] * spacing, candidates[:, 4], nms_iou)


def survivors(candidates: Tensor, nms_iou: float, min_score: float = MIN_SCORE) -> Tensor:
    """Mark the (B, K) `Detector.candidates` that pass the score cut and NMS within their class."""
    keep = (candidates[..., 4] > min_score) & candidates.isfinite().all(-1)
    for image in torch.nonzero(keep.sum(1) > 1).flatten().tolist():
        (slots,) = keep[image].nonzero(as_tuple=True)
        kept = nms_by_class(candidates[image, slots].double(), nms_iou)[:MAX_DETECTIONS]
        keep[image] = False
        keep[image, slots[kept]] = True
    return keep


def to_detections(
    candidates: Tensor, windows: np.ndarray, nms_iou: float, min_score: float = MIN_SCORE
) -> np.ndarray:
    keep = survivors(candidates, nms_iou, min_score)
    kept = candidates[keep].numpy()
    records = np.empty(len(kept), DETECTION)
    records["window"] = windows.repeat(keep.sum(1).numpy())
    records["corners"], records["score"], records["class"] = kept[:, :4], kept[:, 4], kept[:, 5]
    return records

"""From a detector's candidates to its detections: the score cut and non-maximum suppression."""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from fbod.media.boxes import sizes

DETECTION = np.dtype([("window", "i4"), ("corners", "f4", 4), ("score", "f4"), ("class", "i2")])

MIN_SCORE = 0.01
LEAST_NAMED = 0.1  # naming a detection costs half as much as searching a frame
MAX_DETECTIONS = 300  # per frame


def survivors(candidates: Tensor, nms_iou: float, min_score: float = MIN_SCORE) -> Tensor:
    """Mark the (B, K) `Detector.candidates` that pass the score cut and NMS within their class."""
    keep = (candidates[..., 4] > min_score) & candidates.isfinite().all(-1)
    for image in torch.nonzero(keep.sum(1) > 1).flatten().tolist():
        (slots,) = keep[image].nonzero(as_tuple=True)
        kept = _unsuppressed(candidates[image, slots].double().numpy(), nms_iou)[:MAX_DETECTIONS]
        keep[image] = False
        keep[image, slots[kept]] = True
    return keep


def _unsuppressed(candidates: np.ndarray, nms_iou: float) -> Any:
    """Return their places, by falling score. torchvision would take over a second to import."""
    sides = sizes(candidates[:, :4])
    kept = ~(sides > 0).all(1)  # without an area it overlaps nothing, where OpenCV would differ
    own = np.flatnonzero(~kept)
    boxes, classes = np.hstack([candidates[:, :2], sides]), candidates[:, 5].astype(np.int32)
    arguments: Any = boxes[own], candidates[own, 4], classes[own], 0, nms_iou
    kept[own[np.array(cv2.dnn.NMSBoxesBatched(*arguments), int)]] = True
    order = np.argsort(-candidates[:, 4], kind="stable")
    return order[kept[order]]


def by_score(candidates: np.ndarray) -> np.ndarray:
    return candidates[np.argsort(-candidates[:, 4], kind="stable")]


def to_detections(
    candidates: Tensor, windows: np.ndarray, nms_iou: float, min_score: float = MIN_SCORE
) -> np.ndarray:
    keep = survivors(candidates, nms_iou, min_score)
    kept = candidates[keep].numpy()
    records = np.empty(len(kept), DETECTION)
    records["window"] = windows.repeat(keep.sum(1).numpy())
    records["corners"], records["score"], records["class"] = kept[:, :4], kept[:, 4], kept[:, 5]
    return records

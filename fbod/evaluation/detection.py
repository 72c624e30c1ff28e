"""Running detectors over windows, down to detections in source pixels."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from fbod.data.batches import batches
from fbod.data.frameset import FrameSet
from fbod.data.views import whole_frames
from fbod.evaluation.matching import DETECTION
from fbod.runner import Runner, collect, in_full_batches
from fbod.threads import side_by_side

MIN_SCORE = 0.01
MAX_DETECTIONS = 300  # per frame
CLASS_SPACING = 1e6  # pixels, by which NMS sees each class apart from the others
BATCHES_PER_COLLECTION = {"cuda": 32, "cpu": 1}


def detect(peers: Sequence[Runner], frames: FrameSet, windows: np.ndarray) -> list[np.ndarray]:
    """Return each peer's DETECTION records in the rising `windows`."""
    first, *_ = peers = [peer.evaluating() for peer in peers]

    def in_group(group: list[tuple[np.ndarray, int]]) -> list[list[np.ndarray]]:
        results = []
        for part, _ in group:
            views = whole_frames(frames, part, first.detector.sight)
            ((batch, _),) = batches(frames, views, len(views), first.device)
            results.append([peer.candidates(batch.windows) for peer in peers])
        return [
            [
                to_detections(own[:new], part[:new], first.detector.nms_iou)
                for own in collect(peers, result)
            ]
            for (part, new), result in zip(group, results, strict=True)
        ]

    parts = in_full_batches(windows, first.batch_size(frames.size))
    groups = iter(lambda: list(islice(parts, BATCHES_PER_COLLECTION[first.device.type])), [])
    by_peer = zip(*side_by_side(in_group, groups, first.device), strict=True)
    return [_in_source_pixels(np.concatenate(records), frames) for records in by_peer]


def survivors(candidates: Tensor, nms_iou: float, min_score: float = MIN_SCORE) -> Tensor:
    """Mark the (B, K) `Detector.candidates` that pass the score cut and NMS within their class."""
    from torchvision.ops import nms  # a second to import, which checking a file need not pay

    keep = (candidates[..., 4] > min_score) & candidates.isfinite().all(-1)
    for image in torch.nonzero(keep.sum(1) > 1).flatten().tolist():
        (slots,) = keep[image].nonzero(as_tuple=True)
        chosen = candidates[image, slots].double()
        apart = chosen[:, :4] + chosen[:, 5:6] * CLASS_SPACING
        keep[image] = False
        keep[image, slots[nms(apart, chosen[:, 4], nms_iou)[:MAX_DETECTIONS]]] = True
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


def _in_source_pixels(records: np.ndarray, frames: FrameSet) -> np.ndarray:
    bounds = frames.window_clips[records["window"]].searchsorted(
        np.arange(1, len(frames.letterboxes))
    )
    for letterbox, part in zip(frames.letterboxes, np.split(records, bounds), strict=True):
        part["corners"] = letterbox.to_source(part["corners"]).clip(0, letterbox.source * 2)
    return records

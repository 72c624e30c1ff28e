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

MIN_SCORE = 0.01
NMS_IOU = 0.3
MAX_DETECTIONS = 300  # per frame
BATCHES_PER_COLLECTION = 32


def detect(peers: Sequence[Runner], frames: FrameSet, windows: np.ndarray) -> list[np.ndarray]:
    """Return each peer's DETECTION records in the rising `windows`."""
    first = peers[0]
    parts = in_full_batches(windows, first.batch_size(frames.size))
    found: list[list[np.ndarray]] = [[] for _ in peers]
    while group := list(islice(parts, BATCHES_PER_COLLECTION)):
        results = []
        for part, _ in group:
            views = whole_frames(frames, part, first.detector.repeat_edges)
            ((batch, _),) = batches(frames, views, len(views), first.device)
            results.append([peer.candidates(batch) for peer in peers])
        for (part, new), result in zip(group, results, strict=True):
            for records, candidates in zip(found, collect(peers, result), strict=True):
                records.append(to_detections(candidates[:new], part[:new]))
    return [_in_source_pixels(np.concatenate(records), frames) for records in found]


def to_detections(candidates: Tensor, windows: np.ndarray) -> np.ndarray:
    """Apply the score cut and NMS to (B, K, 5) candidates that are sorted by falling score."""
    from torchvision.ops import nms  # a second to import, which checking a file need not pay

    keep = (candidates[..., 4] > MIN_SCORE) & candidates.isfinite().all(-1)
    for image in torch.nonzero(keep.sum(1) > 1).flatten().tolist():
        (slots,) = keep[image].nonzero(as_tuple=True)
        chosen = candidates[image, slots]
        keep[image] = False
        keep[image, slots[nms(chosen[:, :4], chosen[:, 4], NMS_IOU)[:MAX_DETECTIONS]]] = True
    kept = candidates[keep].numpy()
    records = np.empty(len(kept), DETECTION)
    records["window"] = windows.repeat(keep.sum(1).numpy())
    records["corners"], records["score"] = kept[:, :4], kept[:, 4]
    return records


def _in_source_pixels(records: np.ndarray, frames: FrameSet) -> np.ndarray:
    bounds = frames.window_clips[records["window"]].searchsorted(np.arange(1, len(frames.clips)))
    for letterbox, part in zip(frames.letterboxes, np.split(records, bounds), strict=True):
        part["corners"] = letterbox.to_source(part["corners"]).clip(0, letterbox.source * 2)
    return records

"""Running detectors over windows, down to detections in source pixels."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from fbod.batching.batches import batches
from fbod.batching.frameset import FrameSet
from fbod.batching.views import whole_frames
from fbod.inference.nms import to_detections
from fbod.inference.runner import Runner, collect, in_full_batches
from fbod.runtime.threads import parallel_map

BATCHES_PER_COLLECTION = {"cuda": 32, "cpu": 1}


def detect(peers: Sequence[Runner], frames: FrameSet, windows: np.ndarray) -> list[np.ndarray]:
    """Return each peer's DETECTION records in the rising `windows`."""
    first, *_ = peers = [peer.evaluating() for peer in peers]

    def in_group(group: list[tuple[np.ndarray, int]]) -> list[list[np.ndarray]]:
        results = []
        for part, _ in group:
            views = whole_frames(frames, part, first.detector.context)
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
    by_peer = zip(*parallel_map(in_group, groups, first.device), strict=True)
    return [_in_source_pixels(np.concatenate(records), frames) for records in by_peer]


def _in_source_pixels(records: np.ndarray, frames: FrameSet) -> np.ndarray:
    bounds = frames.window_clips[records["window"]].searchsorted(
        np.arange(1, len(frames.letterboxes))
    )
    for letterbox, part in zip(frames.letterboxes, np.split(records, bounds), strict=True):
        part["corners"] = letterbox.to_source(part["corners"]).clip(0, letterbox.source * 2)
    return records

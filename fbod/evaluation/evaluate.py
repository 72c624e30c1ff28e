"""Detecting in labelled clips and matching the detections with the labels."""

from collections.abc import Sequence

import numpy as np

from fbod.batching.frameset import FrameSet
from fbod.evaluation.detection import detect
from fbod.evaluation.metrics import Matches, Truth
from fbod.inference.runner import Runner


def evaluate(
    peers: Sequence[Runner], frames: FrameSet, at_most: int | None = None
) -> list[Matches]:
    """Return each peer's matches in all windows, or in `at_most` evenly spaced ones."""
    count = min(len(frames), at_most or len(frames))
    windows = (np.arange(count) * 2 + 1) * len(frames) // (2 * count)
    truth = truth_of(frames, windows)
    return [Matches.of(found, truth) for found in detect(peers, frames, windows)]


def truth_of(frames: FrameSet, windows: np.ndarray) -> Truth:
    box_windows = np.concatenate([frames.box_windows, frames.ignored.windows])
    searched = np.isin(box_windows, windows)
    labels = np.concatenate([frames.labels, frames.ignored.labels])[searched]
    return Truth(
        window_clips=frames.window_clips,
        window_frames=frames.window_frames,
        box_windows=box_windows[searched],
        corners=labels["corners"],
        grades=labels["grade"],
        classes=labels["class"],
        ignored=labels["ignored"],
        crowd=labels["crowd"],
        class_count=frames.classes,
    )

"""What a detector does at its operating threshold: what it finds by size, and its false alarms."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fbod.batching.frameset import FrameSet
from fbod.evaluation.metrics import Matches, Truth

SIZE_LIMITS = (16, 32, 96)  # the root of a box's area, in source pixels
SIZES = ("under 16", "16 to 32", "32 to 96", "96 and over")


def at_threshold(
    found: np.ndarray, truth: Truth, frames: FrameSet, threshold: float, stills: bool
) -> dict[str, Any]:
    """`found` holds DETECTION records. True means an IoU above 0.2, as for FDR."""
    sides = truth.corners[:, 2:] - truth.corners[:, :2]
    sizes = np.digitize(np.sqrt(sides.prod(1)), SIZE_LIMITS)
    matches = Matches.of(found[found["score"] > threshold], replace(truth, grades=sizes))
    undefined = {} if matches.boxes.any() else {"recall_at_threshold": math.nan}
    false = int((matches.above(threshold)["found_grade"] < 0).sum())
    hours = (1 / frames.clip_rates[frames.window_clips]).sum() / 3600
    return {
        "threshold": threshold,
        **(matches.at_threshold(threshold) | undefined),
        "recall_by_size": {SIZES[n]: r for n, r in matches.recall_by_grade(threshold).items()},
        "false_alarms_per_frame": false / len(frames),
        "false_alarms_per_hour": None if stills else false / float(hours),
    }

"""Naming the detections in labelled frames as `detect` does: by a few looks at each track."""

from collections.abc import Collection

import numpy as np
from torch import Tensor

from fbod.batching.frameset import FrameSet
from fbod.inference.following import LOOK_SECONDS
from fbod.inference.runner import Runner
from fbod.media.tracks import link

MOST_NAMED = 32  # in a frame: an untrained detector finds hundreds
FAINT = 0.5  # of a frame's best score


def naming_windows(frames: FrameSet, windows: np.ndarray) -> set[int]:
    ticks = np.floor(frames.window_seconds[windows] / LOOK_SECONDS + 1e-6)
    moments = np.column_stack([frames.window_clips[windows], ticks])
    return set(windows[np.unique(moments, axis=0, return_index=True)[1]].tolist())


def votes_on(
    records: np.ndarray,
    runner: Runner,
    windows: np.ndarray,
    shown: Tensor | None,
    due: Collection[int],
) -> np.ndarray:
    """`records` were found in the batch `shown`, of `windows`. Those not looked at get zeros."""
    votes = np.zeros((len(records), runner.namer.head.out_features if runner.namer else 0))
    for window, pixels in zip(windows.tolist(), () if shown is None else shown, strict=False):
        own = np.flatnonzero(records["window"] == window)[:MOST_NAMED]
        if window in due and len(own):
            own = own[records["score"][own] >= FAINT * records["score"][own[0]]]
            votes[own] = runner.votes(pixels, records["corners"][own])
    return votes


def named_along_tracks(records: np.ndarray, votes: np.ndarray, frames: FrameSet) -> np.ndarray:
    """Leave out the tracks that were too faint or brief to be looked at."""
    when = frames.window_clips[records["window"]], frames.window_seconds[records["window"]]
    tracks, totals = link(*when, records["corners"], records["class"]), np.zeros_like(votes)
    np.add.at(totals, tracks, votes * records["score"][:, None])
    records["class"] = totals[tracks].argmax(1)
    return records[totals[tracks].any(1)]

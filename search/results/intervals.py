"""Intervals that allow for both sources of chance: the seeds, and the clips that happen to test."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
from scipy.special import stdtrit

ERROR_RATE = 0.05
RESAMPLES = 400
MIN_SEEDS, MIN_CLIPS = 2, 3
MAX_SEEDS = 10_000
# The rule of three: what none of n boxes shows, and so no resample, may still befall 3 in n.
UNSEEN_BOXES = 3

Verdict = Literal["better", "worse", "unclear", "failed"]


@dataclass(frozen=True)
class Interval:
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    more_seeds: int | None = None  # to exclude 0 if the mean held; None if no number would

    def within(self, limit: float) -> "Interval":
        """Cut off what lies beyond ±`limit`, for a figure that cannot."""
        if self.low is None or self.high is None:
            return self
        return replace(self, low=max(self.low, -limit), high=min(self.high, limit))

    def verdict(self, lower_is_better: bool = False) -> Verdict:
        if self.low is None or self.high is None or self.low <= 0 <= self.high:
            return "unclear"
        return "better" if (self.low > 0) != lower_is_better else "worse"


@cache
def resample_clips(clips: int) -> np.ndarray:
    """Return (RESAMPLES, clips): how often each clip is drawn. All runs share these draws."""
    return np.random.default_rng(0).multinomial(clips, np.full(clips, 1 / clips), RESAMPLES) * 1.0


def interval(
    by_seed: np.ndarray, resampled: np.ndarray, clips: int, family: int = 1, boxes: float = math.inf
) -> Interval:
    """Estimate the mean of a figure over all seeds and all footage of this kind.

    `by_seed` is (seeds,), on the clips as they are; `resampled` is (resamples, seeds). The
    intervals of `family` such figures all hold together 95% of the time. `boxes` is how many the
    clips hold.
    """
    seeds = len(by_seed)
    if seeds < MIN_SEEDS or clips < MIN_CLIPS:
        return Interval(float(by_seed.mean()) if seeds else None)
    mean, seed_variance = float(by_seed.mean()), float(by_seed.var(ddof=1))
    # What seeds share over the resamples is the clips' doing, and more seeds cannot lessen it.
    covariance = np.cov(resampled.T) * clips / (clips - 1)
    clip_variance = max(0.0, covariance[~np.eye(seeds, dtype=bool)].mean())
    quantile = 1 - ERROR_RATE / family / 2

    def half_width(count: int) -> float:
        # Each part with its own t: safe also when few seeds give a poor guess of their variance.
        from_seeds = stdtrit(count - 1, quantile) ** 2 * seed_variance / count
        from_clips = stdtrit(clips - 1, quantile) ** 2 * clip_variance
        return max(math.sqrt(from_seeds + from_clips), UNSEEN_BOXES / boxes)

    counts = range(seeds, MAX_SEEDS)
    more = bisect_left(counts, True, key=lambda count: half_width(count) < abs(mean))
    half = half_width(seeds)
    return Interval(mean, mean - half, mean + half, more if more < len(counts) else None)


def over_seeds(values: list[float]) -> float | None:
    """Return half the 95% interval of a mean on these very clips."""
    if len(values) < MIN_SEEDS:
        return None
    t = stdtrit(len(values) - 1, 1 - ERROR_RATE / 2)
    return float(t * np.std(values, ddof=1) / math.sqrt(len(values)))

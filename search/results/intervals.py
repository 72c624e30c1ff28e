"""Intervals that allow for both sources of chance: the seeds, and the clips that happen to test."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
from scipy.special import chdtri, fdtri, ndtr, ndtri, stdtrit

ERROR_RATE = 0.05
RESAMPLES = 400
MIN_SEEDS, MIN_CLIPS = 2, 3
MAX_SEEDS = 10_000
# The rule of three: what none of n boxes shows, and so no resample, may still befall 3 in n.
UNSEEN_BOXES = 3
CLEARLY_NOISIER = 0.99  # the quantile of F beyond which an entry lends no variance to another
POWER = 0.8

Verdict = Literal["better", "worse", "unclear", "failed"]


@dataclass(frozen=True)
class Interval:
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    more_seeds: int | None = None  # to exclude 0 if the mean held; None if no number would

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return "" if self.mean is None else f"{self.mean:+.3f}"
        return f"{self.mean:+.3f} ± {(self.high - self.low) / 2:.3f}"

    def within(self, limit: float) -> "Interval":
        """Cut off what lies beyond ±`limit`, for a figure that cannot."""
        if self.low is None or self.high is None:
            return self
        return replace(self, low=max(self.low, -limit), high=min(self.high, limit))

    def verdict(self, lower_is_better: bool = False) -> Verdict:
        if self.low is None or self.high is None or self.low <= 0 <= self.high:
            return "unclear"
        return "better" if (self.low > 0) != lower_is_better else "worse"

    def is_open(self, spare_seeds: int) -> bool:
        """Whether it is unclear, and so many more seeds would settle it if the mean held."""
        return 0 < (self.more_seeds or 0) <= spare_seeds


@dataclass(frozen=True)
class Family:
    """Comparisons with one baseline, whose intervals all hold together but for `rate`."""

    size: int = 1
    clips: float = math.inf
    boxes: float = math.inf  # that the clips hold
    rate: float = ERROR_RATE

    def intervals(self, gains: Sequence[np.ndarray]) -> list[Interval]:
        """Estimate each entry's mean gain over all seeds and all footage of this kind.

        A gain is (rows, seeds), all on the same seeds: first as measured, then on any resamples.
        """
        by_seed = np.array([gain[0] for gain in gains])
        seeds = by_seed.shape[1]
        if seeds < MIN_SEEDS or self.clips < MIN_CLIPS:
            return [Interval(float(own.mean()) if seeds else None) for own in by_seed]
        variances = by_seed.var(1, ddof=1)
        limits = variances * fdtri(seeds - 1, seeds - 1, CLEARLY_NOISIER)
        return [
            self._interval(gain, *_shared_variance(gain[0], by_seed[variances <= limit]))
            for gain, limit in zip(gains, limits, strict=True)
        ]

    def half_width(self, seeds: int, by_seed: float, by_clips: float, worth: float = 1) -> float:
        """From the variance of one seed's gain, known as well as from `worth` entries."""
        parts = np.array([by_seed / seeds, by_clips])
        if not parts.any():
            return UNSEEN_BOXES / self.boxes
        freedoms = np.array([worth * (seeds - 1), self.clips - 1])
        # Satterthwaite's count flatters a part that is known from few values, if it came out small.
        widths = parts * [dunnett(self.size, each, self.rate) ** 2 for each in freedoms]
        freedom = 1 / ((widths / widths.sum()) ** 2 / freedoms).sum()
        half = dunnett(self.size, freedom, self.rate) * math.sqrt(parts.sum())
        return max(float(half), UNSEEN_BOXES / self.boxes)

    def detectable(self, seeds: int, by_seed: float, by_clips: float) -> float:
        """Return about the least true gain that is found with the probability `POWER`."""
        half = self.half_width(seeds, by_seed, by_clips, math.sqrt(self.size))
        return half + ndtri(POWER) * math.sqrt(by_seed / seeds + by_clips)

    def _interval(self, gain: np.ndarray, by_seed: float, worth: float) -> Interval:
        mean, seeds, by_clips = float(gain[0].mean()), gain.shape[1], 0.0
        if len(gain) > 1:
            # What seeds share over the resamples is the clips' doing: more seeds cannot lessen it.
            covariance = np.cov(gain[1:].T) * self.clips / (self.clips - 1)
            by_clips = max(0.0, covariance[~np.eye(seeds, dtype=bool)].mean())

        def half_width(count: int) -> float:
            return self.half_width(count, by_seed, by_clips, worth)

        counts, half = range(seeds, MAX_SEEDS), half_width(seeds)
        more = bisect_left(counts, True, key=lambda count: half_width(count) < abs(mean))
        return Interval(mean, mean - half, mean + half, more if more < len(counts) else None)


def _shared_variance(own: np.ndarray, alike: np.ndarray) -> tuple[float, float]:
    """Return the variance of `own` gains, and how many of the `alike` entries' it is worth.

    That is Box's epsilon times their number: 1 where one entry or the baseline makes all the noise.
    """
    entries, seeds = alike.shape
    scores = np.vstack([np.zeros(seeds), alike - alike.mean(1, keepdims=True)])
    residuals = scores - scores.mean(0)
    products = residuals.T @ residuals / (seeds - 1)
    if not products.any():
        return 0.0, 1.0
    # Greenhouse and Geisser's estimate is too low with few seeds, and Huynh and Feldt's too bold.
    low = products.trace() ** 2 / np.square(products).sum()
    bold = np.clip((seeds * low - 2) / max(seeds - 1 - low, 1e-9), 1, entries) if seeds > 2 else 1
    return max(own.var(ddof=1), 2 * products.trace() / entries), 2 / (1 / low + 1 / bold)


def dunnett(comparisons: int, freedom: float, rate: float) -> float:
    """Return what the largest |t| of so many comparisons with one baseline passes at `rate`."""
    if comparisons == 1:
        return stdtrit(freedom, 1 - rate / 2)
    return _dunnett(comparisons, float(f"{min(freedom, 1000):.2g}"), rate)


@cache
def _dunnett(comparisons: int, freedom: float, rate: float) -> float:
    """SciPy's takes only whole samples, and integrates by chance."""
    baseline, weights = np.polynomial.hermite_e.hermegauss(24)
    roots = (np.arange(200) + 0.5) / 200  # squared, so that small deviations are well covered
    deviations = np.sqrt(2 * chdtri(freedom, 1 - roots**2) / freedom)[:, None]

    def holds(limit: float) -> bool:
        inside = ndtr(baseline + limit * deviations) - ndtr(baseline - limit * deviations)
        return roots @ inside**comparisons @ weights >= (1 - rate) * roots.sum() * weights.sum()

    limits = np.geomspace(1, 1e4, 2**14)
    return float(limits[bisect_left(limits, True, hi=len(limits) - 1, key=holds)])


@cache
def clip_repeats(clips: int, seed: int = 0) -> np.ndarray:
    """Return how often each clip counts: once, and then as drawn in each resample."""
    drawn = np.random.default_rng(seed).multinomial(clips, np.full(clips, 1 / clips), RESAMPLES)
    return np.vstack([np.ones(clips), drawn])


def over_seeds(values: Sequence[float]) -> float | None:
    """Return half the 95% interval of a mean on these very clips."""
    if len(values) < MIN_SEEDS:
        return None
    t = stdtrit(len(values) - 1, 1 - ERROR_RATE / 2)
    return float(t * np.std(values, ddof=1) / math.sqrt(len(values)))

"""Under a label budget: each entry's curve, and how many labels it saves over random picks."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from search.results.intervals import over_seeds
from search.results.standings import Standing

LEVELS = 101


@dataclass(frozen=True)
class LabelCurve:
    label: str
    labels: list[int]
    by_seed: dict[int, list[float]]

    @classmethod
    def of(cls, entry: Standing, role: str, metric: str) -> "LabelCurve":
        by_seed = {trial.seed: result.by_cycle(role, metric) for trial, result in entry.runs}
        return cls(entry.label, entry.best[1].labels, by_seed)

    def points(self) -> list[tuple[float, float | None]]:
        """Return each cycle's mean, and half its interval over the seeds."""
        cycles = zip(*self.by_seed.values(), strict=True)
        return [(fmean(values), over_seeds(list(values))) for values in cycles]

    def saved_over(self, other: "LabelCurve") -> tuple[float | None, float | None]:
        """Return the mean of `labels_saved` over the shared seeds, and half its interval."""
        saved = [
            labels_saved(self.labels, values, other.by_seed[seed])
            for seed, values in self.by_seed.items()
            if seed in other.by_seed
        ]
        return fmean(saved) if saved else None, over_seeds(saved)

    def as_json(self, baseline: "LabelCurve | None") -> dict[str, Any]:
        compared = baseline and baseline.label != self.label
        saved, half = self.saved_over(baseline) if baseline and compared else (None, None)
        means, halves = zip(*self.points(), strict=True)
        return {
            "label": self.label,
            "labels": self.labels,
            "mean": means,
            "interval": halves,
            "labels_saved": saved,
            "labels_saved_interval": half,
        }


def labels_saved(labels: list[int], own: list[float], other: list[float]) -> float:
    """How many labels sooner `own` gets to an accuracy, on average over those that both pass."""
    highest = min(max(own), max(other))
    levels = np.linspace(min(max(own[0], other[0]), highest), highest, LEVELS)
    return fmean(
        _labels_to_reach(level, labels, other) - _labels_to_reach(level, labels, own)
        for level in levels
    )


def _labels_to_reach(level: float, labels: list[int], values: list[float]) -> float:
    first = next(cycle for cycle, value in enumerate(values) if value >= level)
    leg = slice(max(0, first - 1), first + 1)
    return float(np.interp(level, values[leg], labels[leg]))


def random_baseline(entries: list[Standing]) -> Standing | None:
    """Return the first entry that picks at random: with plain training, if there is one."""
    at_random = [entry for entry in entries if entry.best[0].picks_at_random]
    return min(at_random, key=lambda e: e.best[0].setting.strategy != "all-samples", default=None)

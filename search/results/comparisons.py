"""Each entry against the first, on the test clips, seed by seed."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fbod.evaluation.metrics import CONFIDENT
from search.results.intervals import Interval, Verdict, interval, resample_clips
from search.results.standings import Standing
from search.store.folder import SearchFolder
from search.store.jobs import AREA, Trial, area
from search.store.manifest import Manifest


@dataclass(frozen=True)
class Comparison:
    label: str
    metric: str
    interval: Interval
    seeds: int
    recalls: tuple[float, float] | None = None  # for fdr: its recall and the first entry's, on test
    failed: bool = False  # the seeds that did finish would flatter it

    @property
    def verdict(self) -> Verdict:
        if self.failed:
            return "failed"
        return self.interval.verdict(lower_is_better=self.metric == "fdr")

    def as_json(self) -> dict[str, Any]:
        recalls = dict(zip(("recall", "baseline_recall"), self.recalls or (), strict=False))
        return {
            "label": self.label,
            "metric": self.metric,
            "difference": self.interval.mean,
            "low": self.interval.low,
            "high": self.interval.high,
            "verdict": self.verdict,
            "more_seeds": self.interval.more_seeds,
            "seeds": self.seeds,
        } | recalls


class Reruns:
    """The confirm trials' detections. A figure is an array: as measured, then on each resample."""

    def __init__(self, folder: SearchFolder, manifest: Manifest, entries: list[Standing]) -> None:
        self._folder, self._manifest = folder, manifest
        self._runs = {e.label: {trial.seed: trial for trial, _ in e.confirmed} for e in entries}
        self._metrics: dict[tuple[int, str], np.ndarray] = {}

    def comparisons(self, failed: Collection[str]) -> list[Comparison]:
        first, *later = self._manifest.labels
        metrics: list[str] = [name for name in self._manifest.search.metric if name != "fdr"]
        if self._manifest.labelling:
            metrics = [AREA + name for name in metrics] + metrics
        family = len(later) * (len(metrics) + 1)
        found = []
        for label in later:
            own, base = self._runs.get(label, {}), self._runs.get(first, {})
            pairs = [(own[seed], base[seed]) for seed in own if seed in base]
            for metric in metrics:
                gains = [self._metric(a, metric) - self._metric(b, metric) for a, b in pairs]
                found.append(Comparison(label, metric, self._interval(gains, family), len(pairs)))
            found.append(self._fdr_at_equal_recall(label, pairs, family))
        return [
            replace(each, interval=Interval(each.interval.mean), failed=True)
            if each.label in failed
            else each
            for each in found
        ]

    def _fdr_at_equal_recall(
        self, label: str, pairs: list[tuple[Trial, Trial]], family: int
    ) -> Comparison:
        """Lower confidences alone lower FDR, so each detector is cut at a common recall."""
        differences, recalls = [], []
        for pair in pairs:
            peers = [peer for trial in pair for peer in self._folder.matches(trial, "selection")]
            recall = min(peer.fdr_and_recall(CONFIDENT)[0, 1] for peer in peers)
            own_figures, base_figures = (self._at_recall(trial, recall) for trial in pair)
            differences.append(own_figures[:, 0] - base_figures[:, 0])
            recalls.append((own_figures[0, 1], base_figures[0, 1]))
        means = tuple(np.mean(recalls, axis=0).tolist()) if recalls else None
        return Comparison(label, "fdr", self._interval(differences, family), len(pairs), means)

    def _at_recall(self, trial: Trial, recall: float) -> np.ndarray:
        peers = zip(
            self._folder.matches(trial, "selection"),
            self._folder.matches(trial, "test"),
            strict=True,
        )
        figures = [
            test.fdr_and_recall(selection.cut_for_recall(recall), self._repeats)
            for selection, test in peers
        ]
        return np.mean(figures, axis=0)

    def _metric(self, trial: Trial, metric: str) -> np.ndarray:
        if (trial.number, metric) not in self._metrics:  # the first entry's are needed often
            if metric == (name := metric.removeprefix(AREA)):
                figure = self._in_cycle(trial, name, None)
            else:
                labels = [cycle["labels"] for cycle in self._folder.cycles(trial.name)]
                earlier = [self._in_cycle(trial, name, cycle) for cycle in range(len(labels) - 1)]
                figure = area(labels, [*earlier, self._metric(trial, name)])
            self._metrics[trial.number, metric] = figure
        return self._metrics[trial.number, metric]

    def _in_cycle(self, trial: Trial, metric: str, cycle: int | None) -> np.ndarray:
        peers, protocol = self._folder.matches(trial, "test", cycle), self._manifest.protocol
        return np.mean([peer.metric(metric, protocol, self._repeats) for peer in peers], axis=0)

    def _interval(self, by_seed: list[np.ndarray], family: int) -> Interval:
        if not by_seed:
            return Interval()
        figures = np.stack(by_seed, axis=1)
        clips, boxes = len(self._test_boxes), self._test_boxes.sum().item()
        return interval(figures[0], figures[1:], clips, family, boxes).within(1.0)

    @cached_property
    def _test_boxes(self) -> np.ndarray:
        """By clip."""
        any_trial = next(trial for runs in self._runs.values() for trial in runs.values())
        return self._folder.matches(any_trial, "test")[0].boxes

    @cached_property
    def _repeats(self) -> np.ndarray:
        clips = len(self._test_boxes)
        return np.vstack([np.ones(clips), resample_clips(clips)])

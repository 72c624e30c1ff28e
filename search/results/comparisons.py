"""Each entry against the first, on the test clips, seed by seed."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from search.results.intervals import Family, Interval, Verdict, clip_repeats
from search.results.looks import Gains, judged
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
    condition: str = ""

    @property
    def verdict(self) -> Verdict:
        if self.failed:
            return "failed"
        return self.interval.verdict(lower_is_better=self.metric == "fdr")

    def as_json(self) -> dict[str, Any]:
        recalls = dict(zip(("recall", "baseline_recall"), self.recalls or (), strict=False))
        return {
            "label": self.label,
            "condition": self.condition or None,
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
        self._metrics: dict[tuple[int, str], np.ndarray] = {}
        self._runs: dict[str, dict[int, list[Trial]]] = {label: {} for label in manifest.labels}
        for entry in entries:
            by_seed = defaultdict(list)
            for trial, _ in entry.confirmed + entry.spare + entry.rotated:
                by_seed[trial.seed].append(trial)
            folds = 1 + (manifest.search.folds or 0)
            self._runs[entry.label] = {s: own for s, own in by_seed.items() if len(own) == folds}

    def comparisons(self, failed: Collection[str]) -> list[Comparison]:
        metrics: list[str] = [name for name in self._manifest.search.metric if name != "fdr"]
        if self._manifest.labelling:
            metrics = [AREA + name for name in metrics] + metrics
        by_metric = [self.on(metric) for metric in [*metrics, "fdr"]]
        return [
            replace(each, interval=Interval(each.interval.mean), failed=True)
            if each.label in failed
            else each
            for own in zip(*by_metric, strict=True)
            for each in own
        ]

    def on(self, metric: str) -> list[Comparison]:
        """One metric's comparisons are a family: no other's widen them."""
        first, *later = self._manifest.labels
        base, gains, recalls = self._runs[first], dict[str, Gains](), {}
        for label in later:
            pairs = {
                seed: (own, base[seed]) for seed, own in self._runs[label].items() if seed in base
            }
            if metric == "fdr":
                figures = {
                    seed: self._over_folds(self._equal_recall, *p) for seed, p in pairs.items()
                }
                gains[label] = {seed: own[0, :, 0] - own[1, :, 0] for seed, own in figures.items()}
                if measured := [own[:, 0, 1] for own in figures.values()]:
                    recalls[label] = tuple(np.mean(measured, axis=0).tolist())
            else:
                gain = partial(self._gain, metric)
                gains[label] = {seed: self._over_folds(gain, *pair) for seed, pair in pairs.items()}
        boxes = self._test_boxes
        family = Family(len(later), sum(map(len, boxes)), sum(own.sum().item() for own in boxes))
        found, condition = judged(gains, family, self._manifest.search), self._manifest.condition
        return [
            Comparison(
                label, metric, each.within(1), seeds, recalls.get(label), condition=condition
            )
            for label, (each, seeds) in sorted(found.items(), key=lambda item: later.index(item[0]))
        ]

    def _over_folds(
        self, figure: Callable[[Trial, Trial], np.ndarray], own: list[Trial], base: list[Trial]
    ) -> np.ndarray:
        clips = list(map(len, self._test_boxes))
        return np.average(list(map(figure, own, base)), axis=0, weights=clips)

    def _gain(self, metric: str, own: Trial, base: Trial) -> np.ndarray:
        return self._metric(own, metric) - self._metric(base, metric)

    def _equal_recall(self, *pair: Trial) -> np.ndarray:
        """Return (2, rows, FDR and recall). Lower confidences alone would lower FDR."""
        selection = [self._folder.matches(trial, "selection") for trial in pair]
        recall = min(
            peer.fdr_and_recall(peer.best_cut())[0, 1] for own in selection for peer in own
        )
        figures = []
        for trial, own in zip(pair, selection, strict=True):
            cuts = (peer.cut_for_recall(recall) for peer in own)
            peers = zip(self._folder.matches(trial, "test"), cuts, strict=True)
            repeats = self._repeats(trial)
            figures.append(np.mean([peer.fdr_and_recall(cut, repeats) for peer, cut in peers], 0))
        return np.array(figures)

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
        return np.mean(
            [peer.metric(metric, protocol, self._repeats(trial)) for peer in peers], axis=0
        )

    def _repeats(self, trial: Trial) -> np.ndarray:
        return clip_repeats(len(self._test_boxes[trial.fold]), trial.fold)

    @cached_property
    def _test_boxes(self) -> list[np.ndarray]:
        """By fold and clip."""
        trials = next((own for runs in self._runs.values() for own in runs.values()), [])
        return [self._folder.matches(trial, "test")[0].boxes for trial in trials]

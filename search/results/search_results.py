"""All that a search's folder says so far."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fbod.training.pipeline import better_peer
from search.results.comparisons import Comparison, Reruns
from search.results.failures import Failures
from search.results.savings import LabelCurve, random_baseline
from search.results.sentence import verdict_sentence
from search.results.standings import Finished, Standing, pareto_front, ranked, standings, winner
from search.store.folder import SearchFolder
from search.store.jobs import AREA
from search.store.manifest import Manifest


@dataclass(frozen=True)
class SearchResults:
    folder: SearchFolder
    manifest: Manifest

    @property
    def metric(self) -> str:
        return self.manifest.search.ranking_metric

    @property
    def objective(self) -> str:
        """What the entries are ranked and judged by."""
        return AREA + self.metric if self.manifest.labelling else self.metric

    @cached_property
    def finished(self) -> list[Finished]:
        pairs = ((trial, self.folder.result(trial.name)) for trial in self.folder.trials())
        return [(trial, result) for trial, result in pairs if result]

    @cached_property
    def entries(self) -> list[Standing]:
        return standings(self.manifest.labels, self.finished, self.manifest.search)

    @property
    def reported(self) -> tuple[str, list[Standing]]:
        """The clips and entries that figures come from: the reruns on test, if there are any."""
        confirmed = [entry for entry in self.entries if entry.confirmed]
        return ("test", confirmed) if confirmed else ("selection", self.entries)

    @property
    def ranking(self) -> list[Standing]:
        return ranked(self.entries, self.metric)

    @property
    def winner(self) -> Finished:
        return winner(self.entries, self.metric)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return Reruns(self.folder, self.manifest, self.entries).comparisons(self.failed)

    @cached_property
    def failures(self) -> list[Failures]:
        """Of every entry, in the ranking's order. Those with nothing to rank come last."""
        labels = dict.fromkeys([*(entry.label for entry in self.ranking), *self.manifest.labels])
        return [Failures.of(label, self.entries, self.finished) for label in labels]

    @property
    def failed(self) -> list[str]:
        return [each.label for each in self.failures if each.decisive]

    @property
    def interrupted(self) -> bool:
        return any(each.interrupted for each in self.failures)

    @property
    def verdict(self) -> str:
        return verdict_sentence(
            self.comparisons, self.objective, self.manifest.labels[0], self.failed
        )

    @cached_property
    def pareto(self) -> list[Finished]:
        """The front of the search trials, if there are several objectives."""
        searched = [finished for entry in self.entries for finished in entry.searched]
        metrics = self.manifest.search.metric
        return pareto_front(searched, metrics) if len(metrics) > 1 else []

    @cached_property
    def label_curves(self) -> dict[str, Any] | None:
        """Accuracy against labels: for each entry."""
        if not (self.manifest.labelling and self.entries):
            return None
        role, entries = self.reported
        baseline = random_baseline(entries)
        random = LabelCurve.of(baseline, role, self.metric) if baseline else None
        return {
            "clips": role,
            "random": random and random.label,
            "entries": [LabelCurve.of(e, role, self.metric).as_json(random) for e in entries],
            "tied": [
                e.label for e in entries if any(c["tied"] for _, r in e.evidence for c in r.cycles)
            ],
        }

    def summary(self, best_test: dict[str, float] | None, averaged: bool) -> dict[str, Any]:
        best = None
        if self.entries:
            trial, result = self.winner
            peer = better_peer(result.selection, self.metric)
            best = {"trial": trial.number, "label": trial.label, "peer": peer, "test": best_test}
            best["averaged"] = averaged
        front = [
            {"trial": trial.number, "label": trial.label}
            | {
                name: result.mean("selection", name)
                for name in (*self.manifest.search.metric, "recall")
            }
            for trial, result in self.pareto
        ]
        return {
            "metric": self.metric,
            "protocol": self.manifest.protocol,
            "best": best,
            "verdict": self.verdict,
            "ranking": [
                {
                    "label": each.label,
                    "score": each.standing.score(self.metric) if each.standing else None,
                    "reruns": len(each.standing.confirmed) if each.standing else 0,
                    "failed_reruns": len(each.reruns),
                    "failed_search_trials": len(each.searches),
                    "interrupted": len(each.interrupted),
                    "error": each.error,
                }
                for each in self.failures
            ],
            "comparisons": [comparison.as_json() for comparison in self.comparisons],
            "pareto": front,
            "labelling": self.label_curves,
        }

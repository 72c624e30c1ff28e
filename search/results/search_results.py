"""All that a search's folder says so far, condition by condition."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fbod.training.pipeline import better_peer
from search.results.choice import Choice, choose
from search.results.comparisons import Comparison, Reruns
from search.results.failures import Failures
from search.results.savings import LabelCurve, random_baseline
from search.results.sentence import verdict_sentence
from search.results.standings import Finished, Standing, pareto_front, ranked, standings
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
        return self.folder.finished(self.manifest.condition)

    @cached_property
    def under_each_condition(self) -> list["SearchResults"]:
        return [self, *(SearchResults(self.folder, each) for each in self.manifest.others)]

    @cached_property
    def entries(self) -> list[Standing]:
        return standings(self.manifest, self.finished)

    @property
    def reported(self) -> tuple[str, list[Standing]]:
        """The clips and entries that figures come from: the reruns on test, if there are any."""
        confirmed = [entry for entry in self.entries if entry.confirmed]
        return ("test", confirmed) if confirmed else ("selection", self.entries)

    @property
    def ranking(self) -> list[Standing]:
        return ranked(self.entries, self.metric)

    @cached_property
    def choice(self) -> Choice:
        return choose(self.entries, self.manifest)

    @property
    def winner(self) -> Finished:
        return self.choice.winner

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return Reruns(self.folder, self.manifest, self.entries).comparisons(self.failed)

    @property
    def open_entries(self) -> list[Standing]:
        """Those that the spare seeds may settle, after the baseline that they need."""
        reruns, spare = (
            Reruns(self.folder, self.manifest, self.entries),
            self.manifest.search.spare_seeds,
        )
        labels = {c.label for c in reruns.on(self.objective) if c.interval.is_open(len(spare))}
        entries = [e for e in self.entries[1:] if e.label in labels and not e.failed]
        return [self.entries[0], *entries] if entries else []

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
        return any(each.interrupted for own in self.under_each_condition for each in own.failures)

    @property
    def verdict(self) -> str:
        first, has_folds = self.manifest.labels[0], bool(self.manifest.search.folds)
        return verdict_sentence(self.comparisons, self.objective, first, self.failed, has_folds)

    def ranked_runs(self, entry: Standing) -> list[Finished]:
        """Return its search trials at one length: under halving, the shortest, which all have."""
        trials = [t for t, _ in self.finished if (t.label, t.stage) == (entry.label, "search")]
        shortest = self.folder.shortest_runs(trials)
        return shortest if len(shortest) > len(entry.searched) else entry.searched

    def varied_keys(self, entry: Standing) -> list[str]:
        settings = [trial.setting.flat() for trial, _ in self.ranked_runs(entry)]
        keys = self.manifest.searched[entry.label]
        return [key for key in keys if len({repr(each.get(key)) for each in settings}) > 1]

    @cached_property
    def pareto(self) -> list[Finished]:
        """The front of the search trials, if there are several objectives."""
        searched = [finished for entry in self.entries for finished in entry.searched]
        metrics = self.manifest.objectives
        return pareto_front(searched, metrics) if len(metrics) > 1 else []

    @property
    def pareto_columns(self) -> dict[str, str]:
        """The stored metric behind each name."""
        names, objectives = self.manifest.search.metric, self.manifest.objectives
        recall = "recall" if "fdr" in objectives else self.manifest.operating_metrics[1]
        return dict(zip(names, objectives, strict=True)) | {"recall": recall}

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

    def named(self, text: str) -> str:
        """Begin `text` with the condition, if the search has any."""
        return f"{self.manifest.condition}: {text}" if self.manifest.condition else text

    def summary(self, delivery: dict[str, Any]) -> dict[str, Any]:
        best = None
        if self.entries:
            trial, result = self.winner
            peer = better_peer(result.selection, self.metric)
            best = {"trial": trial.number, "label": trial.label, "peer": peer} | delivery
        front = [
            {"trial": trial.number, "label": trial.label}
            | {name: result.mean("selection", key) for name, key in self.pareto_columns.items()}
            for trial, result in self.pareto
        ]
        return {
            "metric": self.metric,
            "protocol": self.manifest.protocol,
            "best": best,
            "verdict": " ".join(each.named(each.verdict) for each in self.under_each_condition),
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
            "comparisons": [
                comparison.as_json()
                for each in self.under_each_condition
                for comparison in each.comparisons
            ],
            "pareto": front,
            "labelling": self.label_curves,
        }

"""All that a search's folder says so far."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from search.folder import SearchFolder
from search.manifest import Manifest
from search.results.comparisons import Comparison, Evidence
from search.results.standings import Finished, Standing, pareto_front, ranked, standings, winner


@dataclass(frozen=True)
class Outcome:
    folder: SearchFolder
    manifest: Manifest

    @property
    def metric(self) -> str:
        return self.manifest.search.ranking_metric

    @cached_property
    def finished(self) -> list[Finished]:
        results = ((trial, self.folder.result(trial.name)) for trial in self.folder.trials())
        return [(trial, result) for trial, result in results if result]

    @cached_property
    def entries(self) -> list[Standing]:
        return standings(self.manifest.labels, self.finished, self.manifest.search)

    @property
    def ranking(self) -> list[Standing]:
        return ranked(self.entries, self.metric)

    @property
    def winner(self) -> Finished:
        return winner(self.entries, self.metric)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.folder, self.manifest, self.entries)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return self.evidence.comparisons()

    @cached_property
    def pareto(self) -> list[Finished]:
        """The front of the search trials, if there are several objectives."""
        searched, metrics = (
            [f for e in self.entries for f in e.searched],
            self.manifest.search.metric,
        )
        return pareto_front(searched, metrics) if len(metrics) > 1 else []

    def summary(self, best_test: dict[str, float] | None) -> dict[str, Any]:
        best = None
        if self.entries:
            trial, result = self.winner
            peer = result.better_peer(self.metric)
            best = {"trial": trial.number, "label": trial.label, "peer": peer, "test": best_test}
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
            "verdict": self.verdict_sentence(),
            "comparisons": [comparison.as_json() for comparison in self.comparisons],
            "pareto": front,
        }

    def verdict_sentence(self) -> str:
        first = self.manifest.labels[0]
        own = [comparison for comparison in self.comparisons if comparison.metric == self.metric]
        if not own:
            return f"{first} is the only entry, so there is nothing to compare it with."
        if all(comparison.interval.low is None for comparison in own):
            return "No verdict: it takes at least two finished confirm seeds and three test clips."
        clauses = []
        for verdict in ("better", "worse"):
            if labels := [c.label for c in own if c.verdict == verdict]:
                verb = "is" if len(labels) == 1 else "are"
                clauses.append(f"{', '.join(labels)} {verb} {verdict} than {first}")
        unclear = [comparison for comparison in own if comparison.verdict == "unclear"]
        if unclear:
            clauses.append(f"no {'other ' * bool(clauses)}entry clearly differs from {first}")
        sentence = f"On test {self.metric}, {'; '.join(clauses)}."
        if within_reach := [c for c in unclear if c.interval.more_seeds]:
            nearest = min(within_reach, key=lambda comparison: comparison.interval.more_seeds or 0)
            seeds = len(self.manifest.search.confirm_seeds) + (nearest.interval.more_seeds or 0)
            return f"{sentence} About {seeds} seeds in all might settle {nearest.label}."
        return sentence + " More seeds alone would not settle it." * bool(unclear)

"""Which trials stand for each entry, and which wins. Only the selection clips decide."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from search.config.sections import Search
from search.store.jobs import Result, Trial

Finished = tuple[Trial, Result]


@dataclass(frozen=True)
class Standing:
    label: str
    searched: list[Finished]  # its complete search trials
    best: Finished  # of those
    confirmed: list[Finished]  # the complete reruns of that setting, by seed
    failed: list[Finished]  # its other reruns, unless the machine was at fault

    @property
    def evidence(self) -> list[Finished]:
        return self.confirmed or [self.best]

    def score(self, metric: str) -> float:
        """What ranks it: the mean on the selection clips, with 0 for each failed rerun."""
        runs = self.confirmed if self.failed else self.evidence
        return sum(result.merit(metric) for _, result in runs) / (len(runs) + len(self.failed))

    def values(self, role: str, metric: str) -> list[float]:
        return [result.mean(role, metric) for _, result in self.evidence if getattr(result, role)]


def standings(labels: list[str], finished: list[Finished], search: Search) -> list[Standing]:
    """Return, in the file's order, the entries that have a complete search trial."""
    trials: dict[tuple[str, str, str], list[Finished]] = defaultdict(list)
    for trial, result in finished:
        trials[trial.label, trial.stage, result.outcome].append((trial, result))

    def reruns(best: Trial, outcome: str) -> list[Finished]:
        own = [
            (trial, result)
            for trial, result in trials[best.label, "confirm", outcome]
            if trial.setting == best.setting and trial.seed in search.confirm_seeds
        ]
        return sorted(own, key=lambda each: each[0].seed)

    found = []
    for label in labels:
        if searched := trials[label, "search", "complete"]:
            best = best_of(searched, search.ranking_metric)
            confirmed, failed = reruns(best[0], "complete"), reruns(best[0], "failed")
            found.append(Standing(label, searched, best, confirmed, failed))
    return found


def ranked(entries: list[Standing], metric: str) -> list[Standing]:
    """Order entries by their score. A best search trial flatters, so confirmed ones come first."""
    return sorted(entries, key=lambda entry: (not entry.confirmed, -entry.score(metric)))


def winner(entries: list[Standing], metric: str) -> Finished:
    return best_of(ranked(entries, metric)[0].evidence, metric)


def best_of(finished: list[Finished], metric: str) -> Finished:
    return max(finished, key=lambda each: each[1].merit(metric))


def pareto_front(finished: list[Finished], metrics: Sequence[str]) -> list[Finished]:
    """Return the trials that no other beats on one of `metrics` without losing on another."""
    gains = [
        [result.merit(m) * (-1 if m == "fdr" else 1) for m in metrics] for _, result in finished
    ]

    def beaten(own: list[float]) -> bool:
        return any(other != own and all(map(float.__ge__, other, own)) for other in gains)

    return [each for each, own in zip(finished, gains, strict=True) if not beaten(own)]

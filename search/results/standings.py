"""Which trials stand for each entry, and which wins. Only the selection clips decide."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from search.config.sections import Search
from search.jobs import Result, Trial

Finished = tuple[Trial, Result]


@dataclass(frozen=True)
class Standing:
    label: str
    searched: list[Finished]  # its complete search trials
    best: Finished  # of those
    confirmed: list[Finished]  # the complete reruns of that setting, by seed

    @property
    def evidence(self) -> list[Finished]:
        return self.confirmed or [self.best]

    def values(self, role: str, metric: str) -> list[float]:
        return [result.mean(role, metric) for _, result in self.evidence if getattr(result, role)]


def standings(labels: list[str], finished: list[Finished], search: Search) -> list[Standing]:
    """Return, in the file's order, the entries that have a complete search trial."""
    complete: dict[tuple[str, str], list[Finished]] = {}
    for trial, result in finished:
        if result.status == "complete":
            complete.setdefault((trial.label, trial.stage), []).append((trial, result))
    found = []
    for label in labels:
        if searched := complete.get((label, "search")):
            best = best_of(searched, search.ranking_metric)
            confirmed = [
                (trial, result)
                for trial, result in complete.get((label, "confirm"), [])
                if trial.setting == best[0].setting and trial.seed in search.confirm_seeds
            ]
            found.append(
                Standing(label, searched, best, sorted(confirmed, key=lambda f: f[0].seed))
            )
    return found


def ranked(entries: list[Standing], metric: str) -> list[Standing]:
    """Order entries by their mean. A best search trial flatters, so confirmed ones come first."""
    return sorted(
        entries, key=lambda e: (not e.confirmed, -fmean(r.merit(metric) for _, r in e.evidence))
    )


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

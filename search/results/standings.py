"""Which trials stand for each entry, and which wins. Only the selection clips decide."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from search.store.jobs import Result, Trial
from search.store.manifest import Manifest

Finished = tuple[Trial, Result]


@dataclass(frozen=True)
class Standing:
    label: str
    searched: list[Finished]  # its complete search trials
    best: Finished  # of those
    confirmed: list[Finished]  # the complete reruns of that setting, by seed
    failed: list[Finished]  # its other reruns, unless the machine was at fault
    # Test figures decide who gets spare seeds, so those reruns may not rank an entry.
    spare: list[Finished] = field(default_factory=list)
    rotated: list[Finished] = field(default_factory=list)  # reruns on the other folds

    @property
    def evidence(self) -> list[Finished]:
        return self.confirmed or [self.best]

    @property
    def runs(self) -> list[Finished]:
        """All that its figures come from."""
        return self.evidence + self.spare

    def score(self, metric: str) -> float:
        """What ranks it: the mean on the selection clips, with 0 for each failed rerun."""
        runs = self.confirmed if self.failed else self.evidence
        return sum(result.merit(metric) for _, result in runs) / (len(runs) + len(self.failed))

    def values(self, role: str, metric: str) -> list[float]:
        return [result.mean(role, metric) for _, result in self.runs if getattr(result, role)]


def standings(manifest: Manifest, finished: Iterable[Finished]) -> list[Standing]:
    """Return, in the file's order, the entries that have a complete search trial."""
    trials: dict[tuple[str, str, str], list[Finished]] = defaultdict(list)
    for trial, result in finished:
        trials[trial.label, trial.stage, result.outcome].append((trial, result))
    search, found = manifest.search, list[Standing]()

    def reruns(best: Trial, outcome: str) -> list[Finished]:
        own = [
            (trial, result)
            for trial, result in trials[best.label, "confirm", outcome]
            if trial.setting == best.setting and trial.seed in search.every_seed
            if not trial.fold or trial.folds == search.folds
        ]
        return sorted(own, key=lambda each: (each[0].seed, each[0].fold))

    for label in manifest.labels:
        settled = settled_values(manifest, found, label).items()
        searched = trials[label, "search", "complete"]
        if searched := [each for each in searched if agrees(each[0], settled)]:
            best = best_of(searched, search.ranking_metric)
            complete, failed = reruns(best[0], "complete"), reruns(best[0], "failed")
            rotated = [each for each in complete if each[0].fold]
            own = [each for each in complete if not each[0].fold]
            confirmed = [each for each in own if each[0].seed in search.confirm_seeds]
            spare = own[len(confirmed) :]
            found.append(Standing(label, searched, best, confirmed, failed, spare, rotated))
    return found


def settled_values(manifest: Manifest, entries: list[Standing], label: str) -> dict[str, Any]:
    """Return what earlier entries have chosen for the keys that `label` shares with them."""
    chosen = {entry.label: entry.best[0].setting.flat() for entry in entries}
    offers = {
        key: [chosen[each][key] for each in choosers if key in chosen.get(each, ())]
        for key, choosers in manifest.choosers(label).items()
    }
    return {key: values[0] for key, values in offers.items() if values}


def agrees(trial: Trial, settled: Iterable[tuple[str, Any]]) -> bool:
    values = trial.setting.flat()
    return all(values.get(key, value) == value for key, value in settled)


def ranked(entries: list[Standing], metric: str) -> list[Standing]:
    """Order entries by their score. A best search trial flatters, so confirmed ones come first."""
    return sorted(entries, key=lambda entry: (not entry.confirmed, -entry.score(metric)))


def best_of(finished: list[Finished], metric: str) -> Finished:
    return max(finished, key=lambda each: each[1].merit(metric))


def pareto_front(finished: list[Finished], metrics: Sequence[str]) -> list[Finished]:
    """Return the trials that no other beats on one of `metrics` without losing on another."""
    gains = [
        [result.merit(m) * (-1 if m.startswith("fdr") else 1) for m in metrics]
        for _, result in finished
    ]

    def beaten(own: list[float]) -> bool:
        return any(other != own and all(map(float.__ge__, other, own)) for other in gains)

    return [each for each, own in zip(finished, gains, strict=True) if not beaten(own)]

"""Whose detector is handed over: the baseline's, unless another leads by more than noise."""

from dataclasses import dataclass

import numpy as np

from search.results.intervals import MIN_SEEDS, Family, Interval
from search.results.standings import Finished, Standing, best_of, ranked
from search.store.manifest import Manifest

# On both sides together: an entry that is no better takes the baseline's place one time in ten.
ERROR_RATE = 0.2


@dataclass(frozen=True)
class Choice:
    entry: Standing
    winner: Finished  # its best run
    leader: Standing  # on the selection clips
    margin: Interval | None = None  # of the leader over the baseline, if noise can be measured


def choose(entries: list[Standing], manifest: Manifest) -> Choice:
    metric, baseline = manifest.search.ranking_metric, entries[0]
    leader = (ranking := ranked(entries, metric))[0]

    def chosen(entry: Standing, leader: Standing, margin: Interval | None = None) -> Choice:
        return Choice(entry, best_of(entry.evidence, metric), leader, margin)

    def scores(entry: Standing) -> np.ndarray:
        return np.array([[result.merit(metric) for _, result in entry.confirmed]])

    seeds = len(manifest.search.confirm_seeds)
    whole = [entry for entry in ranking if len(entry.confirmed) == seeds and not entry.failed]
    is_paired = seeds >= MIN_SEEDS and {manifest.labels[0], leader.label} <= {
        e.label for e in whole
    }
    if manifest.former_rules or leader is baseline or not is_paired:
        return chosen(leader, leader)
    rivals = [entry for entry in whole if entry is not baseline]
    gains = [scores(entry) - scores(baseline) for entry in rivals]
    margins = Family(len(rivals), rate=ERROR_RATE).intervals(gains)
    for entry, margin in zip(rivals, margins, strict=True):
        if margin.verdict() == "better":
            return chosen(entry, entry, margin)
    return chosen(baseline, leader, margins[0])

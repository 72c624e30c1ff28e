"""Two looks at the reruns: after the first seeds, and after all for the entries that got more."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from search.config.sections import Search
from search.results.intervals import Family, Interval

Gains = Mapping[int, np.ndarray]  # over the baseline, by seed: as measured, then on each resample


def family_of_a_look(family: Family, search: Search) -> Family:
    """Each look gets half of the error rate, so it cannot matter why an entry got more seeds."""
    return replace(family, rate=family.rate / 2) if search.spare_seeds else family


def judged(
    gains: Mapping[str, Gains], family: Family, search: Search
) -> dict[str, tuple[Interval, int]]:
    """Return each entry's interval at its last whole look, and how many seeds that has."""
    family, every_seed = family_of_a_look(family, search), set(search.every_seed)
    finished = {label: own for label, own in gains.items() if own.keys() >= every_seed}
    second = _look(finished, every_seed, family) if search.spare_seeds else {}
    return _look(gains, search.confirm_seeds, family) | second


def _look(
    gains: Mapping[str, Gains], seeds: Collection[int], family: Family
) -> dict[str, tuple[Interval, int]]:
    alike, found = defaultdict(list), dict[str, tuple[Interval, int]]()
    for label, own in gains.items():
        alike[tuple(sorted(own.keys() & seeds))].append(label)
    for shared, labels in alike.items():
        arrays = [np.transpose([gains[label][seed] for seed in shared]) for label in labels]
        intervals = family.intervals(arrays) if shared else [Interval()] * len(labels)
        found |= {label: (each, len(shared)) for label, each in zip(labels, intervals, strict=True)}
    return found

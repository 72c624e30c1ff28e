"""How much of the spread of an entry's scores a key explains, where that is more than chance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import fdtrc

from search.results.intervals import ERROR_RATE

LEAST_TRIALS = 8


def importances(
    keys: Sequence[str], settings: Sequence[dict[str, Any]], scores: Sequence[float]
) -> dict[str, float]:
    """Return adjusted R², for the keys that pass an F test. Ranks keep an outlier from ruling."""
    found = {}
    for key in keys:
        having = [number for number, setting in enumerate(settings) if key in setting]
        if len(having) < LEAST_TRIALS:
            continue
        ranks, terms = _ranks(np.array(scores)[having]), _terms([settings[n][key] for n in having])
        weights, _, used, _ = np.linalg.lstsq(terms, ranks)
        if ranks.var() and 1 < used < len(ranks):
            left = max(1e-12, (ranks - terms @ weights).var() / ranks.var())
            freedoms = used - 1, len(ranks) - used
            if fdtrc(*freedoms, (1 / left - 1) * freedoms[1] / freedoms[0]) < ERROR_RATE / len(
                keys
            ):
                found[key] = float(1 - left * (len(ranks) - 1) / freedoms[1])
    return found


def _terms(values: list[Any]) -> np.ndarray:
    """A parabola for numbers, so that a best value may lie inside; a mean for each other choice."""
    if all(type(value) in (int, float) for value in values):
        return np.vander(_ranks(np.array(values)), 3)
    names = np.array(list(map(str, values)))
    return (names[:, None] == np.unique(names)) * 1.0


def _ranks(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / len(values)

"""Fitting a calibration, and choosing the threshold on it, so that no single clip decides."""

from collections.abc import Sequence

import numpy as np
import scipy  # its parts load when they are first used, which spares `detect` 0.3 s

from fbod.evaluation.metrics import Matches
from fbod.inference.calibration import Calibration

LEAST_HITS = 10
NOISE = 0.2  # of the hits' median score: the mass below this would bend the line where it matters
NOISE_WEIGHT = 0.1  # which it keeps, so that a line through nothing but hits still falls
SLOPES = 0.25, 4.0


def calibrated(parts: Sequence[Matches]) -> tuple[Calibration, float] | None:
    """Return None if there is too little to go on. `parts` are of different clips."""
    scores, true, weights, boxes = map(np.concatenate, zip(*map(_weighted, parts), strict=True))
    if true.sum() < LEAST_HITS:
        return None
    own = scores > (floor := NOISE * np.median(scores[true]))
    logits = scipy.special.logit(scores.clip(max=1 - 1e-6))
    hits, misses = weights[own & true].sum(), weights[own & ~true].sum()
    targets = np.where(true, (hits + 1) / (hits + 2), 1 / (misses + 2))  # Platt's, never certain

    def loss(line: np.ndarray) -> float:
        odds = line[0] * logits + line[1]
        noise = NOISE_WEIGHT * np.logaddexp(0, line[0] * scipy.special.logit(floor) + line[1])
        return noise + np.average(np.logaddexp(0, odds) - targets * odds, weights=weights * own)

    slope, shift = scipy.optimize.minimize(loss, [1.0, 0.0], bounds=[SLOPES, (-20, 20)]).x.tolist()
    # For true chances, F1 is best at a cut of half that F1 (Lipton et al., arXiv:1402.1892).
    order = np.argsort(-scores)
    expected = (scipy.special.expit(slope * logits + shift) * weights * own)[order].cumsum()
    f1 = 2 * expected / (weights[order].cumsum() + boxes.sum())
    return Calibration(slope, shift), min(0.5, float(f1.max()) / 2)


def _weighted(matches: Matches) -> tuple[np.ndarray, ...]:
    """A crowded or long clip weighs no more than the median one."""
    records, boxes = matches.above(0), matches.boxes.sum((1, 2))
    usual = np.median(boxes[boxes > 0]) if boxes.any() else 1
    weights = usual / np.maximum(boxes, usual)
    true = records["found_grade"] >= 0
    return records["score"].astype(float), true, weights[records["clip"]], boxes * weights

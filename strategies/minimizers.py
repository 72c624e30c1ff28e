"""Minimizers: (N,) weights in [0, 1] from one peer's scores and the threshold."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from strategies.scores import Scores

HARDEST_EASY_GRADE = 1

Minimizer = Callable[[Scores, float], Tensor]


def everything(scores: Scores, threshold: float) -> Tensor:
    return torch.ones(len(scores))


def easy(scores: Scores, threshold: float) -> Tensor:
    return scores.grade <= HARDEST_EASY_GRADE


def confidence(scores: Scores, xi: float, m: float) -> Tensor:
    return (scores.confidence > xi) * scores.confidence ** (1 / m)


def hard(scores: Scores, limit: float) -> Tensor:
    return scores.loss < limit


def linear(scores: Scores, limit: float) -> Tensor:
    return (1 - scores.loss / limit).clamp(0, 1)


def logarithmic(scores: Scores, limit: float) -> Tensor:
    limit = min(limit, 0.99)  # the formula has no value at 1
    return (torch.log(scores.loss + (1 - limit)) / math.log(1 - limit)).clamp(0, 1)


def polynomial(scores: Scores, limit: float, t: float) -> Tensor:
    return linear(scores, limit) ** (1 / (t - 1))


def continuous(scores: Scores, limit: float, b: float) -> Tensor:
    return (linear(scores, limit) / b).clamp(max=1)


def by_rank(scores: Scores, left_out: float, m: float) -> Tensor:
    """Admit the most confident boxes, however low all confidences are."""
    rank = scores.confidence.argsort(descending=True, stable=True).argsort()
    relative = scores.confidence / scores.confidence.max().clamp(min=1e-12)
    return (rank < (1 - left_out) * len(scores)) * relative ** (1 / m)


def at_least(floor: float, minimizer: Minimizer, m: float = 3.0) -> Minimizer:
    """Where `minimizer` admits less than `floor` of the boxes, admit that share by rank.

    Background keeps its full weight. So with too few boxes a detector unlearns them, and then
    admits fewer still.
    """

    def floored(scores: Scores, threshold: float) -> Tensor:
        weights = minimizer(scores, threshold)
        enough = weights.count_nonzero() >= floor * len(scores)
        return weights if enough else by_rank(scores, 1 - floor, m)

    return floored

"""Minimizers: (N,) weights in [0, 1] from one peer's scores and the threshold."""

import math

import torch
from torch import Tensor

from strategies.scores import Scores

HARDEST_EASY_GRADE = 1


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

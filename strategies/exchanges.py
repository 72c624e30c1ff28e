"""Exchanges: how many peers train, and whose weights each of them trains with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from strategies.registry import Discrepancy
from strategies.scores import Scores


class Exchange(Protocol):
    @property
    def peers(self) -> int: ...

    def __call__(self, weights: Tensor, scores: Sequence[Scores]) -> Tensor | list[Tensor]:
        """Map the (peers, N) weights that the peers gave to those that they train with."""


@dataclass(frozen=True)
class Keep:
    """Each peer trains with its own weights."""

    peers: int = 1

    def __call__(self, weights: Tensor, scores: Sequence[Scores]) -> Tensor:
        return weights


@dataclass(frozen=True)
class Swap:
    """Each peer trains with the next one's weights: in a pair, the other's."""

    peers: int = 2

    def __call__(self, weights: Tensor, scores: Sequence[Scores]) -> Tensor:
        return weights.roll(-1, dims=0)


@dataclass(frozen=True)
class Vote:
    """All peers train with the median weight, so a box needs a majority to get in."""

    peers: int = 3

    def __call__(self, weights: Tensor, scores: Sequence[Scores]) -> Tensor:
        return weights.median(dim=0).values.expand_as(weights)


@dataclass(frozen=True)
class DampedSwap:
    """A pair swaps weights, each scaled by exp(−β·d/d̄) where the two disagree by d."""

    discrepancy: Discrepancy
    beta: float
    peers = 2

    def __call__(self, weights: Tensor, scores: Sequence[Scores]) -> Tensor:
        swapped = weights.flip(0)
        own = torch.stack([peer.confidence for peer in scores]).double().logit(eps=1e-12)
        distance = self.discrepancy(own.flip(0), own)
        admitted = swapped > 0
        count = admitted.sum(1, keepdim=True).clamp(min=1)
        mean = (distance * admitted).sum(1, keepdim=True) / count
        return swapped * torch.where(mean == 0, 1.0, torch.exp(-self.beta * distance / mean))

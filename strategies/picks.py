"""Picks: which unlabelled frames to label next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from strategies.discrepancies import bce
from strategies.errors import StrategyError
from strategies.pool import Pool
from strategies.registry import Discrepancy, register_pick
from strategies.scores import Scores


class Found(NamedTuple):
    """One frame's K detections, after NMS."""

    scores: Tensor  # (K,)
    classes: Tensor  # (K,)
    features: Tensor  # (K, D) the classifier's last hidden map, at each box's centre


@dataclass(frozen=True)
class Evidence:
    """What the trained peers make of B frames."""

    logits: Tensor  # (peers, classifiers, B, anchors, classes)
    inside: Tensor  # (B, anchors), false on the bars around the picture
    top: int  # how many anchors decide a frame's uncertainty
    pooled_features: Callable[[], Tensor]  # -> (B, D), of the first peer's backbone
    find: Callable[[], list[Found]]
    score_labelled: Callable[[], tuple[Scores, Tensor]]  # -> the labelled boxes, and their classes

    @cached_property
    def detections(self) -> list[Found]:
        return self.find()

    def uncertainty(self, distance: Tensor) -> Tensor:
        """Return U, (B,): the mean over the `top` anchors of (B, anchors, classes) `distance`."""
        by_anchor = distance.mean(-1).masked_fill(~self.inside, -torch.inf)
        top = by_anchor.topk(min(self.top, by_anchor.shape[1]), sorted=False).values
        counted = top > -torch.inf
        return top.where(counted, 0).sum(1) / counted.sum(1).clamp(min=1)


@dataclass(frozen=True)
class Pick:
    uncertainty: Callable[[Evidence], Tensor] | None = None  # -> (B,); without one, random
    describe: Callable[[Evidence], Sequence[Any]] | None = None  # -> what `choose` needs of a frame
    choose: Callable[[Pool], object] = lambda pool: pool.fill(pool.uncertainty)
    peers: int = 1  # the least that it needs
    classifiers: int = 1

    @property
    def is_random(self) -> bool:
        return not (self.uncertainty or self.describe)

    def assess(self, evidence: Evidence) -> tuple[Tensor, list[Any]]:
        """Return each frame's uncertainty, and its description if there is any."""
        frames = len(evidence.inside)
        uncertainty = self.uncertainty(evidence) if self.uncertainty else torch.zeros(frames)
        if not isinstance(uncertainty, Tensor) or uncertainty.shape != (frames,):
            raise StrategyError("its pick's uncertainty is not a tensor with a value per frame")
        if uncertainty.isnan().any():
            raise StrategyError("its pick's uncertainty is NaN")
        return uncertainty.float().cpu(), list(self.describe(evidence)) if self.describe else []

    def take(self, pool: Pool, seed: int) -> list[int]:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            if self.is_random:
                pool.uncertainty = torch.rand(len(pool.uncertainty), dtype=torch.float64)
            self.choose(pool)
        if len(pool.taken) != pool.count:
            raise StrategyError(f"its pick took {len(pool.taken)} frames, not {pool.count}")
        return pool.taken


@register_pick("random")
def random() -> Pick:
    """Any frames: what every other pick has to beat."""
    return Pick()


@register_pick("entropy")
def entropy() -> Pick:
    """The frames whose anchors have the highest entropy."""
    return Pick(lambda seen: seen.uncertainty(bce(seen.logits[0, 0], seen.logits[0, 0])))


@register_pick("discrepancy")
def discrepancy(pick_discrepancy: Discrepancy = "l2") -> Pick:  # type: ignore[assignment]
    """The frames on which twin classifiers disagree most."""
    return Pick(lambda seen: seen.uncertainty(pick_discrepancy(*seen.logits[0])), classifiers=2)


@register_pick("peers")
def peers(pick_discrepancy: Discrepancy = "l2") -> Pick:  # type: ignore[assignment]
    """The frames on which two peers disagree most."""
    return Pick(lambda seen: seen.uncertainty(pick_discrepancy(*seen.logits[:2, 0])), peers=2)


@register_pick("core-set")
def core_set() -> Pick:
    """Again and again, the frame that is least like any labelled or picked one."""

    def farthest_first(pool: Pool) -> None:
        features = torch.stack(list(pool.descriptions))
        nearest = torch.full((len(features),), torch.inf)
        for labelled in torch.stack(list(pool.labelled_descriptions)).split(1024):
            nearest = nearest.minimum(torch.cdist(features, labelled).amin(1))
        while not pool.full:
            taken = pool.take_best(nearest)
            nearest = nearest.minimum((features - features[taken]).norm(dim=1))

    return Pick(describe=lambda seen: seen.pooled_features().cpu().unbind(), choose=farthest_first)

"""The built-in strategies, written as a user's plug-in would be. All but `floor` is the paper's."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import torch
from annotated_types import Gt, Interval
from torch import Tensor

from strategies import minimizers, picks
from strategies.exchanges import DampedSwap, Keep, Swap, Vote
from strategies.mi_aod import mi_aod_phases
from strategies.minimizers import at_least
from strategies.registry import Discrepancy, Share, register
from strategies.schedules import Ramp
from strategies.scores import Scores
from strategies.strategy import Strategy

Positive = Annotated[float, Gt(0)]
PositiveShare = Annotated[float, Interval(gt=0, le=1)]
FLOOR = 0.5  # the least share of the boxes that is admitted


@register("all-samples")
def all_samples() -> Strategy:
    """AS: every box, at full weight."""
    return Strategy(minimizers.everything)


@register("easy-samples")
def easy_samples() -> Strategy:
    """ES: only the boxes graded easy or ordinary."""
    return Strategy(minimizers.easy)


@register("spl-hard")
def spl_hard(
    lambda0: PositiveShare = 0.2,
    e1: Share = 0.1,
    e2: Share = 0.9,
    r: Positive = 1.0,
    floor: Share = FLOOR,
) -> Strategy:
    """SPL-BH: full weight while a box's loss is below a rising limit."""
    return Strategy(at_least(floor, minimizers.hard), Ramp(lambda0, 1.0, e1, e2, r))


@register("spl-linear")
def spl_linear(
    lambda0: PositiveShare = 0.2,
    e1: Share = 0.1,
    e2: Share = 0.9,
    r: Positive = 1.0,
    floor: Share = FLOOR,
) -> Strategy:
    """SPL-BLine: weight falls linearly with the loss."""
    return Strategy(at_least(floor, minimizers.linear), Ramp(lambda0, 1.0, e1, e2, r))


@register("spl-log")
def spl_log(
    lambda0: PositiveShare = 0.2,
    e1: Share = 0.1,
    e2: Share = 0.9,
    r: Positive = 1.0,
    floor: Share = FLOOR,
) -> Strategy:
    """SPL-BLog: weight falls with the logarithm of the loss."""
    return Strategy(at_least(floor, minimizers.logarithmic), Ramp(lambda0, 1.0, e1, e2, r))


@register("spl-poly")
def spl_poly(
    lambda0: PositiveShare = 0.2,
    e1: Share = 0.1,
    e2: Share = 0.9,
    r: Positive = 1.0,
    t: Annotated[float, Gt(1)] = 3.0,
    floor: Share = FLOOR,
) -> Strategy:
    """SPL-BPoly: a root of the linear weight."""
    return Strategy(
        at_least(floor, partial(minimizers.polynomial, t=t)), Ramp(lambda0, 1.0, e1, e2, r)
    )


@register("spl-continuous")
def spl_continuous(
    lambda0: PositiveShare = 0.2,
    e1: Share = 0.1,
    e2: Share = 0.9,
    r: Positive = 1.0,
    b: PositiveShare = 0.5,
    floor: Share = FLOOR,
) -> Strategy:
    """Full weight at low loss, then a linear fall. From the authors' program, not their paper."""
    return Strategy(
        at_least(floor, partial(minimizers.continuous, b=b)), Ramp(lambda0, 1.0, e1, e2, r)
    )


@register("spl-bc")
def spl_bc(
    xi0: Share = 0.8,
    e1: Share = 0.1,
    e2: Share = 0.9,
    m: Positive = 3.0,
    r: Positive = 1.0,
    floor: Share = FLOOR,
    by_rank: bool = False,
) -> Strategy:
    """SPL-BC: a model weights each box by its own confidence, above a falling threshold."""
    minimizer = partial(minimizers.by_rank if by_rank else minimizers.confidence, m=m)
    return Strategy(at_least(floor, minimizer, m), Ramp(xi0, 0.0, e1, e2, r))


@register("cpl-bc")
def cpl_bc(
    xi0: Share = 0.8,
    e1: Share = 0.1,
    e2: Share = 0.9,
    m: Positive = 3.0,
    r: Positive = 1.0,
    floor: Share = FLOOR,
    by_rank: bool = False,
) -> Strategy:
    """CPL-BC: two models, each weighting the other's boxes by its confidence."""
    return replace(spl_bc(xi0, e1, e2, m, r, floor, by_rank), exchange=Swap())


@register("cpl-discrepancy")
def cpl_discrepancy(
    xi0: Share = 0.8,
    e1: Share = 0.1,
    e2: Share = 0.9,
    m: Positive = 3.0,
    r: Positive = 1.0,
    discrepancy: Discrepancy = "focal",  # type: ignore[assignment]
    beta: Annotated[float, Interval(ge=0)] = 1.0,
    floor: Share = FLOOR,
    by_rank: bool = False,
) -> Strategy:
    """CPL-BC, with less weight on boxes that the two models disagree about."""
    return replace(
        spl_bc(xi0, e1, e2, m, r, floor, by_rank), exchange=DampedSwap(discrepancy, beta)
    )


@register("random-order")
def random_order(
    xi0: Share = 0.8,
    e1: Share = 0.1,
    e2: Share = 0.9,
    m: Positive = 3.0,
    r: Positive = 1.0,
    floor: Share = FLOOR,
    by_rank: bool = False,
) -> Strategy:
    """Control: SPL-BC's weights, shuffled among the boxes."""
    paced = spl_bc(xi0, e1, e2, m, r, floor, by_rank)

    def shuffled(scores: Scores, xi: float) -> Tensor:
        return paced.minimizer(scores, xi)[torch.randperm(len(scores))]

    return replace(paced, minimizer=shuffled)


@register("co-teaching")
def co_teaching(forget: Share = 0.2, e2: PositiveShare = 0.3) -> Strategy:
    """Two models, each passing the other its small-loss boxes and dropping a growing share."""

    def small_loss(scores: Scores, kept: float) -> Tensor:
        rank = scores.loss.argsort(stable=True).argsort()
        return rank < kept * len(scores)

    return Strategy(small_loss, Ramp(1.0, 1 - forget, e1=0.0, e2=e2), Swap())


@register("hard-mining")
def hard_mining(
    share: Annotated[float, Interval(ge=0, lt=1)] = 0.4, swap: bool = False
) -> Strategy:
    """Only the share of boxes with the highest loss: one's own, or with `swap` a peer's."""

    def high_loss(scores: Scores, share: float) -> Tensor:
        falling = scores.loss.sort(descending=True).values
        return scores.loss >= falling[int(share * len(scores))]

    return Strategy(high_loss, lambda progress: share, Swap() if swap else Keep())


@register("cpl-vote")
def cpl_vote(
    xi0: Share = 0.8,
    e1: Share = 0.1,
    e2: Share = 0.9,
    m: Positive = 3.0,
    r: Positive = 1.0,
    floor: Share = FLOOR,
    by_rank: bool = False,
) -> Strategy:
    """Three models: a box gets in when two of them are confident of it."""
    return replace(spl_bc(xi0, e1, e2, m, r, floor, by_rank), exchange=Vote(peers=3))


@register("mi-aod")
def mi_aod(
    discrepancy: Discrepancy = "l1",  # type: ignore[assignment]
    pick_discrepancy: Discrepancy = "l2",  # type: ignore[assignment]
    discrepancy_weight: Annotated[float, Interval(ge=0)] | None = None,
    mil: bool = True,
) -> Strategy:
    """MI-AOD: twin classifiers learn to disagree on unlabelled frames, and so pick among them."""
    phases = mi_aod_phases(discrepancy, discrepancy_weight, mil)
    return Strategy(phases=phases, pick=picks.discrepancy(pick_discrepancy), classifiers=2)

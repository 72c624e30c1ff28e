"""Trying a strategy on made-up scores, so that its faults show before any training."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from strategies.boxes import NEW, Boxes
from strategies.errors import StrategyError
from strategies.instances import Instances
from strategies.phases import PLAIN
from strategies.picks import Evidence, Found
from strategies.pool import Pool
from strategies.relabelling import Findings
from strategies.scores import Scores
from strategies.strategy import Strategy

FRAMES, LEVELS, CLASSES = 8, (6, 3), 3


def rehearse(strategy: object) -> None:
    """Raise what `strategy` would raise in training."""
    if not isinstance(strategy, Strategy):
        raise StrategyError(f"it is a {type(strategy).__name__}, not a Strategy")
    if isinstance(strategy.exchange, type):
        raise StrategyError(f"its exchange needs brackets: {strategy.exchange.__name__}()")
    peers = getattr(strategy.exchange, "peers", None)
    if not isinstance(peers, int) or peers < 1:
        raise StrategyError("its exchange needs `peers`, the number of models that train")
    if not isinstance(strategy.rounds, int | None) or (strategy.rounds or 0) < 0:
        raise StrategyError("it needs `rounds` to be a whole number, or None for every epoch")
    # Two orders show state that a repeated call alone would not, such as a running maximum.
    cases = [(boxes, progress) for boxes in (1, 64) for progress in (0.0, 0.5, 0.99)]
    first = [_decisions(strategy, *case) for case in cases]
    again = [_decisions(strategy, *case) for case in reversed(cases)]
    if first != again[::-1]:
        raise StrategyError(
            "it answers the same scores in two ways, so a resumed trial would go on differently. "
            "Keep no state: use scores.history, and torch's own random numbers"
        )
    generator = torch.Generator().manual_seed(0)
    _rehearse_phases(strategy, generator)
    _rehearse_pick(strategy, generator)


@contextmanager
def _other_generators_seeded() -> Iterator[None]:
    """Drawing from these is no state of the strategy's own."""
    before = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


@_other_generators_seeded()
def _decisions(strategy: Strategy, boxes: int, progress: float) -> list[object]:
    generator, peers = torch.Generator().manual_seed(round(100 * progress)), strategy.exchange.peers
    scores = [made_up_scores(boxes, generator, peer, round(4 * progress)) for peer in range(peers)]
    weights, threshold = strategy.weigh(scores, progress, seeds=range(peers))
    labels = Boxes.of_labels(scores[0], track=scores[0].clip.clone())
    found = [
        replace(
            labels,
            corners=each.predicted + 40 * (labels.track % 2)[:, None],
            score=each.predicted_score,
            box_id=torch.full((boxes,), NEW),
            labelled=labels.frame % 2 == 0,
        )
        for each in scores
    ]
    relabelled = strategy.relabelled(
        Findings(labels, labels[:0], scores, progress, lambda: found), 0
    )
    return [
        weights.tolist(),
        threshold,
        [(b.corners.tolist(), b.ignored.tolist()) for b in relabelled],
    ]


def made_up_scores(
    boxes: int, generator: torch.Generator, peer: int = 0, epochs: int = 0
) -> Scores:
    confidence, loss = torch.rand(2, boxes, generator=generator)
    # A saturated network gives confidences of exactly 0 and 1.
    confidence[1:2], confidence[2:3] = 0.0, 1.0
    numbers, shifts = torch.arange(boxes), torch.rand(boxes, 4, generator=generator)
    corners = 3.0 * numbers[:, None] + torch.tensor([0, 0, 12, 9])
    return Scores(
        confidence,
        loss,
        grade=numbers % 4,
        box_id=numbers,
        peer=torch.full((boxes,), peer),
        boxes=corners,
        classes=torch.zeros_like(numbers),
        clip=numbers // FRAMES,
        frame=numbers % FRAMES,
        history=torch.rand(epochs, boxes, generator=generator),
        locate=lambda: torch.column_stack([corners + 4 * shifts, confidence]),
    )


def _rehearse_phases(strategy: Strategy, generator: torch.Generator) -> None:
    if strategy.classifiers not in (1, 2):
        raise StrategyError("it needs `classifiers` to be 1 or 2")
    if not strategy.phases or min(phase.share for phase in strategy.phases) <= 0:
        raise StrategyError("it needs at least one phase, and each a share above 0")
    shape = strategy.classifiers, FRAMES, sum(LEVELS), CLASSES
    logits = torch.randn(shape, generator=generator, requires_grad=True)
    instances = Instances(logits, LEVELS, logits[0].flip(-1) if strategy.classifiers > 1 else None)
    for phase in strategy.phases:
        if not phase.trains or set(phase.trains) - set(PLAIN.trains):
            raise StrategyError(f"a phase trains {phase.trains!r}, not some of {PLAIN.trains}")
        losses = (
            [phase.labelled_loss(instances, logits[0, :, 0] > 0)] if phase.labelled_loss else []
        )
        losses += [phase.unlabelled_loss(instances)] if phase.unlabelled_loss else []
        for loss in losses:
            if not isinstance(loss, torch.Tensor) or loss.ndim or not loss.isfinite():
                raise StrategyError("a phase's loss is not one finite number in a tensor")


def _rehearse_pick(strategy: Strategy, generator: torch.Generator) -> None:
    pick, peers = strategy.pick, strategy.exchange.peers
    if pick.peers > peers or pick.classifiers > strategy.classifiers:
        need = "two peers, as cpl-bc has" if pick.peers > peers else "twin heads, as mi-aod has"
        raise StrategyError(f"its pick needs {need}")

    def draw(*shape: int) -> torch.Tensor:
        return torch.rand(shape, generator=generator)

    evidence = Evidence(
        draw(peers, strategy.classifiers, FRAMES, sum(LEVELS), CLASSES),
        draw(FRAMES, sum(LEVELS)) > 0.2,
        top=4,
        pooled_features=lambda: draw(FRAMES, 5),
        find=lambda: [Found(draw(n), torch.arange(n) % CLASSES, draw(n, 5)) for n in range(FRAMES)],
        score_labelled=lambda: (made_up_scores(9, generator), torch.arange(9) % 2),
    )
    uncertainty, descriptions = pick.assess(evidence)
    moments = torch.arange(FRAMES).double()[:, None].expand(-1, 2)
    pick.take(Pool(uncertainty, moments, moments[:0], 2, descriptions, descriptions[:2]), seed=0)

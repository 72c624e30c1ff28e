"""Trying a strategy on made-up scores, so that its faults show before any training."""

import torch

from strategies.errors import StrategyError
from strategies.instances import Instances
from strategies.phases import PLAIN
from strategies.picks import Evidence, Found
from strategies.pool import Pool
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
    generator = torch.Generator().manual_seed(0)
    for boxes in (1, 64):
        scores = [made_up_scores(boxes, generator) for _ in range(peers)]
        for progress in (0.0, 0.5, 0.99):
            strategy.weigh(scores, progress, seeds=range(peers))
    _rehearse_phases(strategy, generator)
    _rehearse_pick(strategy, generator)


def made_up_scores(boxes: int, generator: torch.Generator) -> Scores:
    confidence, loss = torch.rand(2, boxes, generator=generator)
    # A saturated network gives confidences of exactly 0 and 1.
    confidence[1:2], confidence[2:3] = 0.0, 1.0
    return Scores(confidence, loss, torch.arange(boxes) % 4)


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

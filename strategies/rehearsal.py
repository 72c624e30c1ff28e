"""Trying a strategy on made-up scores, so that its faults show before any training."""

import torch

from strategies.scores import Scores
from strategies.strategy import Strategy, StrategyError


def rehearse(strategy: object) -> None:
    """Raise what `strategy` would raise in training."""
    if not isinstance(strategy, Strategy):
        raise StrategyError(f"it returned a {type(strategy).__name__}, not a Strategy")
    peers = getattr(strategy.exchange, "peers", None)
    if not isinstance(peers, int) or peers < 1:
        raise StrategyError("its exchange needs `peers`, the number of models that train")
    generator = torch.Generator().manual_seed(0)
    for boxes in (1, 64):
        scores = [made_up_scores(boxes, generator) for _ in range(peers)]
        for progress in (0.0, 0.5, 0.99):
            strategy.weigh(scores, progress, seeds=range(peers))


def made_up_scores(boxes: int, generator: torch.Generator) -> Scores:
    confidence, loss = torch.rand(2, boxes, generator=generator)
    # A saturated network gives confidences of exactly 0 and 1.
    confidence[1:2], confidence[2:3] = 0.0, 1.0
    return Scores(confidence, loss, torch.arange(boxes) % 4)

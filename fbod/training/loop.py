"""The training loop: for each epoch, score, weigh, step."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from fbod.data.frameset import FrameSet
from fbod.errors import TrainingDiverged
from fbod.recipe import Recipe
from fbod.runner import collect
from fbod.seeds import derive_seed
from fbod.training.feed import Feed
from fbod.training.learner import Learner
from fbod.training.ledger import Ledger
from fbod.training.scoring import score_boxes


@dataclass(frozen=True)
class Stage:
    """A run of epochs with one optimizer: a prior, or the paced stage."""

    name: str
    epochs: int
    seed: int
    peers: dict[int, Learner]  # by number, which with the seed decides a peer's batches
    ledger: Ledger
    paced: bool  # else the ledger's weights stay as they are, and nothing is scored
    first_scores: Tensor | None = None  # the priors' scores, which spare the first scoring pass


@dataclass(frozen=True)
class Epoch:
    number: int
    losses: list[float]  # each peer's mean
    scored: bool  # whether it ran a scoring pass


def run_epochs(
    stage: Stage, frames: FrameSet, feed: Feed, recipe: Recipe, first: int = 0
) -> Iterator[Epoch]:
    peers, ledger = list(stage.peers.values()), stage.ledger
    per_batch = stage.paced and recipe.exchange_every == "batch"

    def seeds(*moment: str | int) -> list[int]:
        return [derive_seed(stage.seed, stage.name, number, *moment) for number in stage.peers]

    for epoch in range(first, stage.epochs):
        torch.manual_seed(seeds("layers", epoch)[0])  # for a plug-in model's dropout
        scored = False
        # Per-batch exchange also starts from whole scores, for boxes that no batch has shown yet.
        if stage.paced and (epoch == 0 or not per_batch):
            scores = stage.first_scores if epoch == 0 else None
            if scores is None:
                scores, scored = score_boxes(peers, frames, recipe.crop), True
            ledger.weigh(slice(None), scores, epoch / stage.epochs, seeds("weigh", epoch))

        feeds = [feed.epoch(seed) for seed in seeds("batches", epoch)[: 1 if per_batch else None]]
        for step, batches in enumerate(zip(*feeds, strict=True), start=epoch * feed.steps):
            progress = step / (stage.epochs * feed.steps)
            lr = recipe.learning_rate(epoch, progress)
            if per_batch:
                ((batch, (box_ids, scorable)),) = batches
                scores = collect(peers, [peer.look(batch) for peer in peers])[:, :, scorable]
                ledger.weigh(box_ids[scorable], scores, progress, seeds("weigh", epoch, step))
                for peer, weights in zip(peers, ledger.weights, strict=True):
                    peer.finish(weights[box_ids], lr)
            else:
                for peer, weights, (batch, slots) in zip(
                    peers, ledger.weights, batches, strict=True
                ):
                    peer.step(batch, weights[slots.box_ids], lr)

        losses = [peer.take_loss() / feed.steps for peer in peers]
        if not all(map(math.isfinite, losses)):
            raise TrainingDiverged(f"The loss is not finite in epoch {epoch}. Lower training.lr.")
        yield Epoch(epoch, losses, scored)

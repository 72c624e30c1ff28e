"""The training loop: for each epoch, score and weigh; for each batch, step as its phase says."""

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
from strategies.phases import phase_starts


@dataclass(frozen=True)
class Stage:
    """A run of epochs: a prior, or the paced stage."""

    name: str
    epochs: int
    seed: int
    peers: dict[int, Learner]  # by number, which with the seed decides a peer's batches
    ledger: Ledger
    # The priors' scores. Without them the ledger's weights stay as they are, and nothing is scored.
    first_scores: Tensor | None = None


@dataclass(frozen=True)
class Epoch:
    number: int
    losses: list[float]  # each peer's mean
    scored: bool  # whether it ran a scoring pass


def run_epochs(
    stage: Stage, frames: FrameSet, feed: Feed, unlabelled: Feed | None, recipe: Recipe, first: int
) -> Iterator[Epoch]:
    peers, ledger = list(stage.peers.values()), stage.ledger
    per_batch = stage.first_scores is not None and recipe.exchange_every == "batch"
    steps = stage.epochs * feed.steps
    phases = phase_starts(ledger.strategy.phases, steps, unlabelled is not None)

    def seeds(*moment: str | int) -> list[int]:
        return [derive_seed(stage.seed, stage.name, number, *moment) for number in stage.peers]

    for epoch in range(first, stage.epochs):
        torch.manual_seed(seeds("layers", epoch)[0])  # for a plug-in model's dropout
        scored = False
        # Per-batch exchange also starts from whole scores, for boxes that no batch has shown yet.
        if stage.first_scores is not None and (epoch == 0 or not per_batch):
            scored = epoch > 0
            scores = score_boxes(peers, frames, recipe.crop) if scored else stage.first_scores
            ledger.weigh(slice(None), scores, epoch / stage.epochs, seeds("weigh", epoch))

        feeds = [feed.epoch(seed) for seed in seeds("batches", epoch)[: 1 if per_batch else None]]
        pools = [unlabelled.epoch(seed) for seed in seeds("pool", epoch)] if unlabelled else []
        for step, batches in enumerate(zip(*feeds, strict=True), start=epoch * feed.steps):
            if step in phases or step == first * feed.steps:
                phase = phases[max(start for start in phases if start <= step)]
                for peer in peers:
                    peer.enter(phase, afresh=step in phases)
            progress = step / steps
            lr = recipe.learning_rate(epoch, progress)
            if per_batch:
                ((batch, (box_ids, scorable)),) = batches
                scores = collect(peers, [peer.look(batch) for peer in peers])[:, :, scorable]
                ledger.weigh(box_ids[scorable], scores, progress, seeds("weigh", epoch, step))
                for number, peer in enumerate(peers):
                    peer.finish(ledger.weights_of(number, box_ids), lr)
            else:
                for number, (batch, slots) in enumerate(batches):
                    peers[number].step(batch, ledger.weights_of(number, slots.box_ids), lr)
            if phase.unlabelled_loss:
                for peer, pool in zip(peers, pools, strict=True):
                    peer.step_unlabelled(next(pool)[0])

        losses = [peer.take_loss() / feed.steps for peer in peers]
        if not all(map(math.isfinite, losses)):
            raise TrainingDiverged(f"The loss is not finite in epoch {epoch}. Lower training.lr.")
        yield Epoch(epoch, losses, scored)

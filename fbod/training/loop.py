"""The training loop: for each epoch, score and weigh; for each batch, step as its phase says."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from fbod.batching.frameset import FrameSet
from fbod.errors import TrainingDiverged
from fbod.inference.runner import collect
from fbod.models.recipe import Recipe
from fbod.runtime.seeds import derive_seed
from fbod.training.box_weights import BoxWeights
from fbod.training.learner import Learner
from fbod.training.loader import BatchLoader
from fbod.training.scoring import score_boxes
from strategies.phases import phase_starts


@dataclass(frozen=True)
class Stage:
    """A run of epochs: a prior, or the paced stage."""

    name: str
    epochs: int
    seed: int
    peers: dict[int, Learner]  # by number, which with the seed decides a peer's batches
    box_weights: BoxWeights
    # The priors' scores. Without them the boxes' weights stay as they are, and nothing is scored.
    first_scores: Tensor | None = None


@dataclass(frozen=True)
class Epoch:
    number: int
    losses: list[float]  # each peer's mean
    scored: bool  # whether it ran a scoring pass


def run_epochs(
    stage: Stage,
    frames: FrameSet,
    loader: BatchLoader,
    unlabelled: BatchLoader | None,
    recipe: Recipe,
    first: int,
) -> Iterator[Epoch]:
    peers, box_weights = list(stage.peers.values()), stage.box_weights
    per_batch = stage.first_scores is not None and recipe.exchange_every == "batch"
    steps = stage.epochs * loader.steps
    phases = phase_starts(box_weights.strategy.phases, steps, unlabelled is not None)

    def seeds(*purpose: str | int) -> list[int]:
        return [derive_seed(stage.seed, stage.name, number, *purpose) for number in stage.peers]

    for epoch in range(first, stage.epochs):
        torch.manual_seed(seeds("layers", epoch)[0])  # for a plug-in model's dropout
        scored = False
        # Per-batch exchange also starts from whole scores, for boxes that no batch has shown yet.
        if stage.first_scores is not None and (epoch == 0 or not per_batch):
            scored = epoch > 0
            scores = score_boxes(peers, frames, recipe.crop) if scored else stage.first_scores
            box_weights.weigh(slice(None), scores, epoch / stage.epochs, seeds("weigh", epoch))

        loaders = [
            loader.epoch(seed) for seed in seeds("batches", epoch)[: 1 if per_batch else None]
        ]
        pools = [unlabelled.epoch(seed) for seed in seeds("pool", epoch)] if unlabelled else []
        for step, batches in enumerate(zip(*loaders, strict=True), start=epoch * loader.steps):
            if step in phases or step == first * loader.steps:
                phase = phases[max(start for start in phases if start <= step)]
                for peer in peers:
                    peer.enter(phase, afresh=step in phases)
            progress = step / steps
            lr = recipe.learning_rate(epoch, progress)
            if per_batch:
                ((batch, (box_ids, scorable)),) = batches
                scores = collect(peers, [peer.begin_step(batch) for peer in peers])[:, :, scorable]
                box_weights.weigh(box_ids[scorable], scores, progress, seeds("weigh", epoch, step))
                for number, peer in enumerate(peers):
                    peer.end_step(box_weights.weights_of(number, box_ids), lr)
            else:
                for number, (batch, slots) in enumerate(batches):
                    peers[number].step(batch, box_weights.weights_of(number, slots.box_ids), lr)
            if phase.unlabelled_loss:
                for peer, pool in zip(peers, pools, strict=True):
                    peer.step_unlabelled(next(pool)[0])

        losses = [peer.take_loss() / loader.steps for peer in peers]
        if not all(map(math.isfinite, losses)):
            raise TrainingDiverged(f"The loss is not finite in epoch {epoch}. Lower training.lr.")
        yield Epoch(epoch, losses, scored)

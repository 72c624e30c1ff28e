"""The training loop: each epoch scores, relabels and weighs; each batch steps as its phase says."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial

import torch
from torch import Tensor

from fbod.batching.frameset import FrameSet
from fbod.errors import TrainingDiverged
from fbod.inference.runner import collect
from fbod.models.recipe import Recipe
from fbod.runtime.executors import busy
from fbod.runtime.seeds import derive_seed
from fbod.training.box_weights import BoxWeights
from fbod.training.learner import Learner
from fbod.training.loader import BatchLoader
from fbod.training.relabelling import RelabelledLoader, findings_of, relabelled_loaders
from fbod.training.scoring import locate_boxes, score_boxes
from strategies import Boxes
from strategies.phases import phase_starts

STARVED = 0.05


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
    loader: BatchLoader | None = None  # in place of the labelled frames'
    relabelled: list[Boxes] = field(default_factory=list)  # by peer, from the last round


@dataclass(frozen=True)
class Epoch:
    number: int
    losses: list[float]  # each peer's mean
    scored: bool  # whether it ran a scoring pass
    relabelled: bool = False


def run_epochs(
    stage: Stage,
    frames: FrameSet,
    loader: BatchLoader,
    unlabelled: BatchLoader | None,
    recipe: Recipe,
    first: int,
) -> Iterator[Epoch]:
    peers, box_weights = list(stage.peers.values()), stage.box_weights
    strategy, is_paced = box_weights.strategy, stage.first_scores is not None
    rounds = strategy.relabels_in(stage.epochs) if is_paced else set()
    # Peers that have different labels cannot share a batch.
    per_batch = is_paced and recipe.exchange_every == "batch" and not rounds
    length = recipe.steps_per_epoch(len(frames))
    steps = stage.epochs * length
    phases = phase_starts(strategy.phases, steps, unlabelled is not None)
    own_loaders: list[RelabelledLoader] | None = None

    def seeds(*purpose: str | int) -> list[int]:
        return [derive_seed(stage.seed, stage.name, number, *purpose) for number in stage.peers]

    for epoch in range(first, stage.epochs):
        torch.manual_seed(seeds("layers", epoch)[0])  # for a plug-in model's dropout
        scored, progress = False, epoch / stage.epochs
        locate = cache(partial(locate_boxes, peers, frames, recipe.crop))
        # Per-batch exchange also starts from whole scores, for boxes that no batch has shown yet.
        if stage.first_scores is not None and (epoch == 0 or not per_batch):
            scored = epoch > 0
            scores = score_boxes(peers, frames, recipe.crop) if scored else stage.first_scores
            if epoch in rounds:
                own_loaders = None  # which frees the last round's pixels
                views = box_weights.views(slice(None), scores, locate)
                with busy():
                    findings = findings_of(peers, frames, views, progress)
                stage.relabelled[:] = strategy.relabelled(findings, seeds("relabel", epoch)[0])
            box_weights.weigh(slice(None), scores, progress, seeds("weigh", epoch), locate)
        if stage.relabelled and own_loaders is None:
            with busy():
                own_loaders = relabelled_loaders(loader, frames, stage.relabelled)

        loaders = [
            (own_loaders[number] if own_loaders else stage.loader or loader).epoch(seed, length)
            for number, seed in enumerate(seeds("batches", epoch)[: 1 if per_batch else None])
        ]
        pools = [unlabelled.epoch(s, length) for s in seeds("pool", epoch)] if unlabelled else []
        for step, batches in enumerate(zip(*loaders, strict=True), start=epoch * length):
            if step in phases or step == first * length:
                phase = phases[max(start for start in phases if start <= step)]
                for peer in peers:
                    peer.enter(phase, afresh=step in phases)
            progress = step / steps
            lr = recipe.learning_rate(epoch, progress)
            if per_batch:
                ((batch, (box_ids, scorable)),) = batches
                scores = collect(peers, [peer.begin_step(batch) for peer in peers])[:, :, scorable]
                drawn = seeds("weigh", epoch, step)
                box_weights.weigh(box_ids[scorable], scores, progress, drawn, locate)
                for number, peer in enumerate(peers):
                    peer.end_step(box_weights.weights_of(number, box_ids), lr)
            else:
                for number, (batch, slots) in enumerate(batches):
                    peers[number].step(batch, box_weights.weights_of(number, slots.box_ids), lr)
            if phase.unlabelled_loss:
                for peer, pool in zip(peers, pools, strict=True):
                    peer.step_unlabelled(next(pool)[0])

        losses = [peer.take_loss() / length for peer in peers]
        if not all(map(math.isfinite, losses)):
            raise TrainingDiverged(f"The loss is not finite in epoch {epoch}. Lower training.lr.")
        if is_paced:
            box_weights.end_epoch()
            _warn_if_starved(box_weights, stage.relabelled)
        yield Epoch(epoch, losses, scored, epoch in rounds)


def _warn_if_starved(box_weights: BoxWeights, relabelled: list[Boxes]) -> None:
    labels = len(box_weights.grades)
    kept = min((int((~boxes.ignored).sum()) for boxes in relabelled), default=labels)
    if labels and min(float(box_weights.weights.mean()), kept / labels) < STARVED:
        logging.getLogger("fbod").warning(
            "An epoch learnt from under %.0f%% of the boxes, which can make a detector forget "
            "them all. Loosen the strategy's threshold, or raise its `floor`.",
            100 * STARVED,
            extra={"of_the_trial": True},
        )

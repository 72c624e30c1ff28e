"""Training one model from Python, without a search."""

import logging
from collections import deque
from dataclasses import fields, replace
from typing import Any

from torch import Tensor

from fbod.data.dataset import Dataset
from fbod.data.frameset import FrameSet
from fbod.data.labelled_frames import LabelledFrames
from fbod.data.letterbox import Side, default_size
from fbod.data.sizing import large_side, refuse_vanishing_boxes
from fbod.device import best_device
from fbod.evaluation.evaluate import evaluate
from fbod.models import MODELS, ModelSpec
from fbod.recipe import PriorBoxes, Recipe
from fbod.seeds import Seed
from fbod.trained import TrainedModel
from fbod.training.grades import grades_from_confidence, grading_epochs, grading_note
from fbod.training.loop import Stage
from fbod.training.trainer import Prior, Trainer
from strategies import Strategy
from strategies.checks import check_keys, checked
from strategies.rehearsal import rehearse

SELECTION_FRAMES = 400  # that choose the peer and the threshold


def train(
    dataset: Dataset,
    model: str | ModelSpec = "fbod-nano",
    strategy: Strategy | None = None,
    *,
    size: tuple[int, int] | None = None,
    prior: PriorBoxes = "all",
    seed: int = 0,
    **training: Any,
) -> TrainedModel:
    """Train each peer's prior and then the paced stage. `training` takes the fields of `Recipe`.

    Without a strategy there is one stage of `epochs` on all boxes, and nothing is scored.
    """
    spec = ModelSpec(MODELS[model].name) if isinstance(model, str) else model
    size, seed = checked(tuple[Side, Side] | None, size, "size"), checked(Seed, seed, "seed")
    prior = checked(PriorBoxes, prior, "prior")
    check_keys(training, [field.name for field in fields(Recipe)])
    if strategy is not None:
        rehearse(strategy)
    dataset = dataset if spec.outline().many_classes else dataset.as_one_class()
    frames = FrameSet(dataset.train, size or default_size(dataset.train), len(dataset.names))
    refuse_vanishing_boxes(dataset.train, frames.size, [])
    side = large_side(dataset.train, frames.size)
    recipe = replace(spec.outline().recipe.suited_to(len(frames), side, training), **training)
    recipe.require_a_batch(len(frames))
    classifiers = strategy.classifiers if strategy else 1
    trainer = Trainer(frames, spec, recipe, best_device(), classifiers)

    def completed(stage: Stage) -> Stage:
        deque(trainer.run(stage, recipe), maxlen=0)
        return stage

    def train_prior(epochs: int, peer: int, easy_by: Tensor | None = None) -> Prior:
        return trainer.finish_prior(completed(trainer.prior_stage(epochs, seed, peer, easy_by)))

    if strategy is None:
        stage = completed(trainer.prior_stage(recipe.epochs, seed, peer=0))
    else:
        priors, grades = [], frames.grades
        if not dataset.graded:
            logging.getLogger("fbod").warning(grading_note())
            grader = train_prior(grading_epochs(recipe), peer=0)
            grades = grades_from_confidence(grader.scores[0])
            if prior == "all" and grading_epochs(recipe) == recipe.prior_epochs:
                priors.append(grader)
        for peer in range(len(priors), strategy.exchange.peers):
            priors.append(
                train_prior(recipe.prior_epochs, peer, grades if prior == "easy" else None)
            )
        stage = completed(trainer.paced_stage(recipe.epochs, seed, strategy, priors, grades))

    peers = list(stage.peers.values())
    selection = FrameSet(dataset.selection, frames.size, frames.classes)
    results = evaluate(peers, selection, at_most=SELECTION_FRAMES)
    better = max(range(len(peers)), key=lambda peer: results[peer].metrics()["ap50"])
    return TrainedModel(
        spec,
        frames.size,
        [peer.weights() for peer in peers],
        better,
        dataset.classes,
        names=dataset.names,
        classifiers=classifiers,
        threshold=results[better].best_cut(),
        stills=dataset.stills,
    ).having_studied(LabelledFrames.of(dataset.as_read), dataset.test)

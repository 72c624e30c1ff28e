"""Training one model from Python, without a search."""

import logging
from collections import deque
from dataclasses import fields, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fbod.data.dataset import MAX_TRAINING_FRAMES, Dataset
from fbod.data.sizing import input_size, large_side
from fbod.evaluation.evaluate import evaluate
from fbod.inference.runner import Weights
from fbod.media.letterbox import Side
from fbod.models import MODELS, ModelSpec
from fbod.models.recipe import PriorBoxes, Recipe
from fbod.runtime.device import best_device
from fbod.runtime.seeds import Seed
from fbod.trained.model import TrainedModel
from fbod.training.data import TrainingData
from fbod.training.grades import grading_note
from fbod.training.loop import Stage
from fbod.training.pipeline import Pipeline, PriorPlan, PriorSpec
from fbod.training.trainer import Prior, Trainer
from strategies import Strategy
from strategies.checks import check_keys, checked
from strategies.rehearsal import rehearse


class PriorsInMemory:
    def __init__(self) -> None:
        self._priors: dict[str, Prior] = {}

    def save(self, spec: PriorSpec, prior: Prior) -> None:
        self._priors[repr(spec)] = prior

    def weights(self, spec: PriorSpec) -> Weights:
        return self._priors[repr(spec)].weights

    def scores(self, spec: PriorSpec) -> Tensor:
        return self._priors[repr(spec)].scores


def run_stage(trainer: Trainer, stage: Stage, recipe: Recipe) -> Stage:
    # The loop seeds torch's generators, which are the caller's too.
    gpus = torch.cuda.device_count() if trainer.device.type == "cuda" else 0
    with torch.random.fork_rng(range(gpus)):
        deque(trainer.run(stage, recipe), maxlen=0)
    return stage


def train(
    dataset: Dataset,
    model: str | ModelSpec = "fbod-nano",
    strategy: Strategy | None = None,
    *,
    size: tuple[int, int] | None = None,
    prior: PriorBoxes = "all",
    seed: int = 0,
    max_frames: int = MAX_TRAINING_FRAMES,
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
    dataset = dataset if spec.meta_model().many_classes else dataset.as_one_class()
    notes, dataset = len(dataset.notes), dataset.at_most(max_frames)
    for note in dataset.notes[notes:]:
        logging.getLogger("fbod").warning(note)
    data = TrainingData(dataset, input_size(dataset.train, size, []))
    windows, side = data.windows("train"), large_side(dataset.train, data.size)
    recipe = replace(spec.meta_model().recipe.fitting(side), **training)
    recipe = replace(recipe, prior_epochs=recipe.prior_epochs if strategy else 0)
    recipe = recipe.long_enough(windows, training)
    recipe.require_a_batch(windows)
    device, classifiers = best_device(), strategy.classifiers if strategy else 1
    trainer = Trainer(data.frames("train"), spec, recipe, device, classifiers)
    pipeline = Pipeline(trainer, PriorsInMemory())

    run = partial(run_stage, trainer, recipe=recipe)
    if strategy is None:
        stage = run(pipeline.start_prior(PriorSpec(spec, recipe, recipe.epochs, seed, peer=0)))
    else:
        peers = strategy.exchange.peers
        plan = PriorPlan.of(
            spec, recipe, seed=seed, peers=peers, boxes=prior, graded=dataset.graded
        )
        if plan.grader:
            logging.getLogger("fbod").warning(grading_note())
        for each in plan.in_order:
            pipeline.finish_prior(each, run(pipeline.start_prior(each)))
        stage = run(pipeline.start_pacing(plan, strategy, recipe.epochs, seed))
    frames, count = data.frames("selection"), data.judged("selection")
    selection = evaluate(list(stage.peers.values()), frames, count)
    trained = data.recorded_in(pipeline.finish(stage, data, selection))
    return trained.averaged_if_better(frames, selection[trained.detecting_peer], "ap50", count)

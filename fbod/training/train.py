"""Training one model from Python, without a search."""

import logging
from collections import deque
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fbod.data.dataset import MAX_TRAINING_FRAMES, Dataset
from fbod.data.sizing import input_size, object_sizes
from fbod.evaluation.evaluate import evaluate
from fbod.inference.runner import Weights
from fbod.media.letterbox import Side
from fbod.models import MODELS, ModelSpec
from fbod.models.recipe import PriorBoxes, Recipe
from fbod.runtime.device import best_device
from fbod.runtime.seeds import Seed
from fbod.trained.model import TrainedModel, load_model
from fbod.training.data import TrainingData
from fbod.training.earlier import check_earlier
from fbod.training.finishing import finished
from fbod.training.grades import EASY_SHARE, grading_note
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
    model: str | ModelSpec | None = None,
    strategy: Strategy | None = None,
    *,
    weights: Path | str | None = None,
    size: tuple[int, int] | None = None,
    prior: PriorBoxes = "all",
    seed: int = 0,
    max_frames: int = MAX_TRAINING_FRAMES,
    **training: Any,
) -> TrainedModel:
    """Train each peer's prior and then the paced stage. `training` takes the fields of `Recipe`.

    Without a strategy there is one stage of `epochs` on all boxes, and nothing is scored.
    `weights` is a model folder to go on from. By default the model is that one, or `fbod-nano`.
    """
    model = model or (load_model(weights).model if weights else "fbod-nano")
    spec = ModelSpec(MODELS[model].name) if isinstance(model, str) else model
    spec = replace(spec, options=spec.options | {"weights": str(weights)}) if weights else spec
    size, seed = checked(tuple[Side, Side] | None, size, "size"), checked(Seed, seed, "seed")
    prior = checked(PriorBoxes, prior, "prior")
    check_keys(training, [field.name for field in fields(Recipe)])
    if strategy is not None:
        rehearse(strategy)
    dataset = dataset if spec.meta_model().many_classes else dataset.merged_if_listed()
    notes, dataset = len(dataset.notes), dataset.at_most(max_frames)
    for note in dataset.notes[notes:] + check_earlier(spec, dataset.test):
        logging.getLogger("fbod").warning(note)
    data = TrainingData(dataset, input_size(dataset.train, size, []))
    windows, sizes = data.windows("train"), object_sizes(dataset.train, data.size)
    recipe = replace(spec.meta_model().recipe.fitting(*sizes), **training)
    recipe = replace(recipe, prior_epochs=recipe.prior_epochs if strategy else 0)
    recipe = recipe.long_enough(windows, training)
    recipe.require_a_batch(windows)
    if strategy and not dataset.graded:
        logging.getLogger("fbod").warning(grading_note())
    training_run = Training(spec, recipe, strategy, prior, seed)
    pipeline, stage = training_run.on(data)
    frames, count = data.frames("selection"), data.judged("selection")
    selection = evaluate(list(stage.peers.values()), frames, count)
    trained = data.recorded_in(pipeline.finish(stage, data, selection))
    trained = finished(trained, data, selection[trained.detecting_peer], "ap50")
    return training_run.repeated(trained, data) if training_run.wants_more(data) else trained


@dataclass(frozen=True)
class Training:
    """All stages of one training, in this process."""

    model: ModelSpec
    recipe: Recipe
    strategy: Strategy | None
    prior: PriorBoxes
    seed: int
    easy_share: float = EASY_SHARE

    def on(self, data: TrainingData) -> tuple[Pipeline, Stage]:
        spec, recipe, strategy, seed = self.model, self.recipe, self.strategy, self.seed
        classifiers = strategy.classifiers if strategy else 1
        trainer = Trainer(data.frames("train"), spec, recipe, best_device(), classifiers)
        pipeline = Pipeline(trainer, PriorsInMemory(), self.easy_share)
        run = partial(run_stage, trainer, recipe=recipe)
        if strategy is None:
            plain = PriorSpec(spec, recipe, recipe.epochs, seed, peer=0)
            return pipeline, run(pipeline.start_prior(plain))
        peers, graded = strategy.exchange.peers, data.dataset.graded
        plan = PriorPlan.of(spec, recipe, seed=seed, peers=peers, boxes=self.prior, graded=graded)
        for each in plan.in_order:
            pipeline.finish_prior(each, run(pipeline.start_prior(each)))
        return pipeline, run(pipeline.start_pacing(plan, strategy, recipe.epochs, seed))

    def wants_more(self, data: TrainingData) -> bool:
        """Only a recipe of crops is quick enough to run twice."""
        return data.dataset.is_little and bool(self.recipe.crop)

    def repeated(self, model: TrainedModel, data: TrainingData) -> TrainedModel:
        """Train on the selection clips too. Nothing is left to choose by, so the choices stay."""
        pipeline, stage = self.on(TrainingData(data.dataset.with_selection_trained_on(), data.size))
        peers = [learner.weights() for learner in stage.peers.values()]
        return replace(model, peers=peers, namer=pipeline.trainer.namer_weights())

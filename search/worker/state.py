"""What a worker keeps from job to job: decoded frames, and peers with their captured graphs."""

import gc
from dataclasses import dataclass
from pathlib import Path

import torch

from fbod.batching.frameset import FrameSet
from fbod.data.dataset import ROLES
from fbod.evaluation.metrics import Protocol
from fbod.models import ModelSpec
from fbod.models.recipe import Recipe
from fbod.runtime.device import best_device
from fbod.runtime.process import prepare_process
from fbod.training.pipeline import Pipeline
from fbod.training.trainer import Trainer
from search.config.methods import PrunerChoice
from search.config.plugins import Plugin, load_installed_plugins
from search.store.data import SearchData
from search.store.folder import SearchFolder
from search.store.priors import PriorsOnDisk
from search.worker.resources import TrialResources


@dataclass(frozen=True)
class SearchContext:
    """What all jobs of one search share."""

    folder: SearchFolder
    data: dict[str, SearchData]  # by the home of its priors
    plugins: list[Plugin]
    weight_files: list[Path]
    protocol: Protocol
    metric: str
    resources: TrialResources
    stall_seconds: float
    prune: PrunerChoice = False


class WorkerState:
    def __init__(self, context: SearchContext) -> None:
        load_installed_plugins()
        for plugin in context.plugins:
            plugin.run()
        prepare_process(context.resources.cpus)
        self.context, self.folder = context, context.folder
        self._device = best_device() if context.resources.gpus else torch.device("cpu")
        self._trainer: Trainer | None = None
        self._home: str | None = None
        self.turn_to(next(iter(context.data)))

    def turn_to(self, home: str) -> None:
        """Work on that data from now on. The pixels of the last are let go."""
        if home != self._home:
            self.clear()
            self.data = self.context.data[home].on_this_machine()
            self._frame_sets = {role: self.data.frames(role) for role in ROLES}
            self._home = home

    def frames(self, role: str) -> FrameSet:
        return self._frame_sets[role]

    def trainer(self, model: ModelSpec, recipe: Recipe, classifiers: int = 1) -> Trainer:
        frames, model = self.frames("train"), model.relocated(self.context.weight_files)
        if not (self._trainer and self._trainer.suits(frames, model, recipe, classifiers)):
            self.clear()
            self._trainer = Trainer(frames, model, recipe, self._device, classifiers)
        return self._trainer

    def pipeline(self, trainer: Trainer, home: str) -> Pipeline:
        return Pipeline(trainer, PriorsOnDisk(self.folder, home), self.data.config.easy_share)

    def clear(self) -> None:
        if self._trainer:
            self._trainer = None
            gc.collect()  # a learner refers to itself, and would keep its GPU memory

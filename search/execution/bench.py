"""What a worker keeps from job to job: decoded frames, and peers with their captured graphs."""

import gc
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from fbod.data.dataset import ROLES
from fbod.data.frameset import FrameSet
from fbod.device import best_device
from fbod.evaluation.metrics import Protocol
from fbod.models import ModelSpec
from fbod.recipe import Recipe
from fbod.training.trainer import Trainer
from search.execution.machine import Allotment
from search.folder import SearchFolder
from search.material import Material
from search.plugins import Plugin, load_installed_plugins


@dataclass(frozen=True)
class Assignment:
    """What all jobs of one search share."""

    folder: SearchFolder
    material: Material
    plugins: list[Plugin]
    weight_files: list[Path]
    protocol: Protocol
    metric: str
    share: Allotment
    stall_seconds: float


class Bench:
    def __init__(self, assignment: Assignment) -> None:
        load_installed_plugins()
        for plugin in assignment.plugins:
            plugin.run()
        torch.set_num_threads(assignment.share.cpus)
        self.assignment, self.folder = assignment, assignment.folder
        self.material = assignment.material.on_this_machine()
        self._device = best_device() if assignment.share.gpus else torch.device("cpu")
        self._frame_sets = {role: self.material.frames(role) for role in ROLES}
        self._trainer: Trainer | None = None

    def frames(self, role: str) -> FrameSet:
        return self._frame_sets[role]

    def trainer(self, model: ModelSpec, recipe: Recipe, classifiers: int = 1) -> Trainer:
        frames, model = self.frames("train"), _relocated(model, self.assignment.weight_files)
        if not (self._trainer and self._trainer.suits(frames, model, recipe, classifiers)):
            self.clear()
            self._trainer = Trainer(frames, model, recipe, self._device, classifiers)
        return self._trainer

    def clear(self) -> None:
        if self._trainer:
            self._trainer = None
            gc.collect()  # a learner refers to itself, and would keep its GPU memory


def _relocated(model: ModelSpec, files: list[Path]) -> ModelSpec:
    """A stored trial names its file of weights where that once lay. The manifest checks `files`."""
    stored = Path(str(model.options.get("weights")))
    likely = [file for file in files if file.name == stored.name] or files
    if not stored.is_absolute() or len(likely) != 1:
        return model
    return replace(model, options=model.options | {"weights": str(likely[0])})

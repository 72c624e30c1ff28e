"""What a worker keeps from job to job: decoded frames, and peers with their captured graphs."""

import gc
from dataclasses import dataclass

import torch

from fbod.data.frameset import FrameSet
from fbod.evaluation.metrics import Protocol
from fbod.models import ModelSpec
from fbod.recipe import Recipe
from fbod.training.trainer import Trainer
from search.folder import SearchFolder
from search.material import Material
from search.plugins import Plugin, load_installed_plugins


@dataclass(frozen=True)
class Assignment:
    """What all jobs of one search share."""

    folder: SearchFolder
    material: Material
    plugins: list[Plugin]
    protocol: Protocol
    metric: str
    threads: int
    gpu: bool


class Bench:
    def __init__(self, assignment: Assignment) -> None:
        load_installed_plugins()
        for plugin in assignment.plugins:
            plugin.run()
        torch.set_num_threads(assignment.threads)
        self.assignment, self.folder = assignment, assignment.folder
        self._material = assignment.material.on_this_machine()
        self._device = torch.device("cuda" if assignment.gpu else "cpu")
        self._frame_sets: dict[str, FrameSet] = {}
        self._trainer: Trainer | None = None

    def frames(self, role: str) -> FrameSet:
        if role not in self._frame_sets:
            self._frame_sets[role] = self._material.frames(role)
        return self._frame_sets[role]

    def trainer(self, model: ModelSpec, recipe: Recipe, classifiers: int = 1) -> Trainer:
        frames = self.frames("train")
        if not (self._trainer and self._trainer.suits(frames, model, recipe, classifiers)):
            self.clear()
            self._trainer = Trainer(frames, model, recipe, self._device, classifiers)
        return self._trainer

    def clear(self) -> None:
        if self._trainer:
            self._trainer = None
            gc.collect()  # a learner refers to itself, and would keep its GPU memory

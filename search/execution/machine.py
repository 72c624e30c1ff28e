"""Sharing the cores and GPUs of one machine, or of a cluster's nodes, out among trials."""

import os
from collections.abc import Collection
from dataclasses import dataclass

import torch

from fbod.errors import InputError
from search.config.experiment import Experiment

MAX_CPUS_PER_GPU = 8


@dataclass(frozen=True)
class Machine:
    cores: int
    cards: int

    @classmethod
    def here(cls) -> "Machine":
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        return cls(len(usable) if usable else os.cpu_count() or 1, torch.cuda.device_count())

    def places(self, cpus: int, gpus: float) -> int:
        return min(self.cores // cpus, self.cards * int(1 / gpus) if gpus else self.cores)


@dataclass(frozen=True)
class Allotment:
    cpus: int
    gpus: float
    slots: int  # trials at a time

    def __str__(self) -> str:
        each = f"{self.gpus:g} GPU" if self.gpus else f"{self.cpus} CPU core{'s' * (self.cpus > 1)}"
        return f"{self.slots} at a time, each on {each}"


def share_out(experiment: Experiment, machines: Collection[Machine]) -> Allotment:
    asked = experiment.resources
    gpus = int(any(each.cards for each in machines)) if asked.gpus is None else asked.gpus
    able = [each for each in machines if each.places(1, gpus)]
    if not able:
        raise InputError(
            f"resources.gpus is {gpus:g}, but there is no {'GPU' if gpus else 'core'}."
        )
    if asked.cpus and asked.cpus > (most := max(each.cores for each in able)):
        raise InputError(f"resources.cpus is {asked.cpus}, but no machine has over {most} cores.")
    if gpus:
        usual = min(MAX_CPUS_PER_GPU, *(each.cores // each.places(1, gpus) for each in able))
    else:
        # Crops are too small to keep two threads busy; whole frames too large for many at once.
        cropped = all(s.recipe.crop for settings in experiment.extremes.values() for s in settings)
        usual = 1 if cropped else min(each.cores for each in able)
    cpus = asked.cpus or usual
    return Allotment(cpus, gpus, sum(each.places(cpus, gpus) for each in able))

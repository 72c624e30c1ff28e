"""Sharing the machine's cores and GPUs out among trials."""

import os
from dataclasses import dataclass

import torch

from fbod.errors import InputError
from search.config.experiment import Experiment

MAX_CPUS_PER_GPU = 8


@dataclass(frozen=True)
class Share:
    cpus: int
    gpus: float
    slots: int  # trials at a time

    def __str__(self) -> str:
        each = f"{self.gpus:g} GPU" if self.gpus else f"{self.cpus} CPU core{'s' * (self.cpus > 1)}"
        return f"{self.slots} at a time, each on {each}"


def share_machine(experiment: Experiment) -> Share:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    cards, asked = torch.cuda.device_count(), experiment.resources
    gpus = min(cards, 1) if asked.gpus is None else asked.gpus
    if gpus and not cards:
        raise InputError(f"resources.gpus is {gpus:g}, but PyTorch finds no GPU on this machine.")
    if asked.cpus and asked.cpus > cores:
        raise InputError(f"resources.cpus is {asked.cpus}, but this machine has {cores} cores.")
    if gpus:
        places = cards * int(1 / gpus)
        cpus = asked.cpus or min(max(1, cores // places), MAX_CPUS_PER_GPU)
        return Share(cpus, gpus, min(places, cores // cpus))
    # Crops are too small to keep two threads busy; whole frames too large for many trials at once.
    cropped = all(s.recipe.crop for settings in experiment.extremes.values() for s in settings)
    cpus = asked.cpus or (1 if cropped else cores)
    return Share(cpus, 0, cores // cpus)

"""Sharing the cores, GPUs and memory of one machine, or of a cluster's nodes, out among trials."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from fbod.runtime.device import gpu_count
from fbod.runtime.limits import usable_cores, usable_memory
from search.config.experiment import Experiment
from search.config.setting import Setting
from search.wording import counted
from strategies.errors import InputError

MAX_CPUS_PER_GPU = 8
# Measured, and rounded up: a worker's libraries on a CPU and beside a GPU.
CPU_WORKER_BYTES, GPU_WORKER_BYTES = 0.8e9, 3e9
PARAMETER_BYTES = 32  # with its gradient, its moments, and their copies for a checkpoint
# Activations grow with a network's width, and so with the root of its parameters.
PIXEL_BYTES_PER_ROOT = 1.6


@dataclass(frozen=True)
class Machine:
    cores: int
    gpus: int
    memory: float = math.inf  # bytes

    @classmethod
    def here(cls) -> "Machine":
        return cls(usable_cores(), gpu_count(), usable_memory())

    def places(self, cpus: int, gpus: float, memory: float = 1.0) -> int:
        """How many such trials it has room for. Memory is an estimate, so it always allows one."""
        by_gpus = self.gpus * int(1 / gpus) if gpus else self.cores
        return int(min(self.cores // cpus, by_gpus, max(1, self.memory / memory)))


@dataclass(frozen=True)
class TrialResources:
    cpus: int
    gpus: float
    slots: int  # trials at a time

    def __str__(self) -> str:
        each = f"{self.gpus:g} GPU" if self.gpus else counted(self.cpus, "CPU core")
        return f"{self.slots} at a time, each on {each}"


def allocate(
    experiment: Experiment, machines: Collection[Machine], size: tuple[int, int]
) -> TrialResources:
    """`size` is the largest of any condition."""
    asked = experiment.resources
    settings = [setting for each in experiment.under_each_condition for setting in each.settings]
    gpus = int(any(each.gpus for each in machines)) if asked.gpus is None else asked.gpus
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
        cropped = all(setting.recipe.crop for setting in settings)
        usual = 1 if cropped else min(each.cores for each in able)
    cpus = asked.cpus or usual
    memory = GPU_WORKER_BYTES if gpus else max(_memory(s, size) for s in settings)
    return TrialResources(cpus, gpus, sum(each.places(cpus, gpus, memory) for each in able))


def _memory(setting: Setting, size: tuple[int, int]) -> float:
    """Estimate the bytes of a trial on a CPU. The frames are mapped files, which all share."""
    recipe, peers = setting.recipe, setting.make_strategy().exchange.peers
    parameters = sum(each.numel() for each in setting.model.meta_model().parameters())
    pixels = recipe.batch_size * math.prod(min(side, recipe.crop or side) for side in size)
    at_once = peers if recipe.exchange_every == "batch" else 1
    activations = at_once * pixels * PIXEL_BYTES_PER_ROOT * math.sqrt(parameters)
    return CPU_WORKER_BYTES + peers * parameters * PARAMETER_BYTES + activations

"""How a detector is trained. The fields are the keys under `training`; defaults are the paper's."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from annotated_types import Ge, Gt, MultipleOf

from strategies.checks import check_fields
from strategies.errors import InputError

WARM_UP_SHARE = 0.05
EPOCH_DECAY = 0.95
STEP_AT = 24 / 26  # the last two of MI-AOD's 26 passes
SHORT_EPOCHS = 4
VARIED = 2.0
LEAST_STEPS = 2000  # on 40 frames, more steps gain more than more labels do

PriorBoxes = Literal["all", "easy", "painted"]


@dataclass(frozen=True)
class Recipe:
    prior_epochs: Annotated[int, Ge(0)] = 50
    epochs: Annotated[int, Ge(1)] = 100
    batch_size: Annotated[int, Ge(2)] = 8
    lr: Annotated[float, Gt(0)] = 1e-3
    lr_schedule: Literal["exponential", "cosine", "step"] = "exponential"
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    weight_decay: Annotated[float, Ge(0)] = 5e-4
    augmentation: Literal["paper", "light", "rich", "upright", "scaled", "flip"] = "paper"
    crop: Annotated[int, Ge(32), MultipleOf(32)] | None = None
    exchange_every: Literal["epoch", "batch"] = "epoch"
    compile: bool | None = None  # on a GPU, and only if true
    steps: Annotated[int, Ge(1)] | None = None  # of prior and paced stage together

    def __post_init__(self) -> None:
        check_fields(self)

    def steps_per_epoch(self, windows: int) -> int:
        if self.steps:
            return max(1, round(self.steps / (self.prior_epochs + self.epochs)))
        return max(1, windows // self.batch_size)  # a first labelled set may be tiny

    def total_steps(self, windows: int) -> int:
        return (self.prior_epochs + self.epochs) * self.steps_per_epoch(windows)

    def require_a_batch(self, windows: int) -> None:
        if windows < self.batch_size:
            raise InputError(
                f"training.batch_size is {self.batch_size}, but there are only {windows} "
                "training frames."
            )

    def learning_rate(self, epoch: int, progress: float) -> float:
        """Return the rate in `epoch` of a stage, at `progress` through all its steps."""
        if self.lr_schedule == "exponential":
            return self.lr * EPOCH_DECAY**epoch
        if self.lr_schedule == "step":
            return self.lr * (1.0 if progress < STEP_AT else 0.1)
        warm = min(1.0, 0.1 + 0.9 * progress / WARM_UP_SHARE)
        return self.lr * warm * (1 + math.cos(math.pi * progress)) / 2

    def fitting(self, side: float, variety: float = 1.0) -> "Recipe":
        """Suit it to objects of up to `side`, whose large ones are `variety` times the small."""
        # Where all boxes are alike, as around specks, a zoom only blurs their size.
        zooms = self.augmentation == "upright" and variety >= VARIED
        crop = self.crop and min(self.crop_for(side), self.crop + self.crop // 64 * 32)
        return replace(self, crop=crop, augmentation="scaled" if zooms else self.augmentation)

    def crop_for(self, side: float) -> int:
        """A crop below twice the objects' size shows little of their surroundings."""
        return max(self.crop or 0, 32 * math.ceil(side / 16))

    def shortened(self, times: int, windows: int) -> "Recipe":
        """The whole schedule in fewer steps. Each epoch scores all boxes, so it has few."""
        epochs = min(self.epochs, SHORT_EPOCHS)
        prior_epochs = math.ceil(self.prior_epochs * epochs / self.epochs)
        steps = max(1, self.total_steps(windows) // times)
        return replace(self, prior_epochs=prior_epochs, epochs=epochs, steps=steps)

    def long_enough(
        self, windows: int, given: Collection[str], same_steps: bool = False
    ) -> "Recipe":
        """On little footage, a few passes are too few steps. `given` are the keys the user sets.

        With `same_steps`, a training on fewer than `windows` gets as many as one on all.
        """
        steps = self.total_steps(windows)
        least = 0 if {"epochs", "prior_epochs", "steps"} & set(given) else LEAST_STEPS
        is_set = not self.steps and (same_steps or steps < least)
        return replace(self, steps=max(steps, least)) if is_set else self

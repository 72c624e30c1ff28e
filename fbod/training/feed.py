"""The batches of a training epoch."""

from collections.abc import Iterator

import numpy as np
import torch

from fbod.data.augmentation import make_augmentation
from fbod.data.batches import Batch, Slots, batches
from fbod.data.frameset import FrameSet, Sight
from fbod.data.views import random_crops, whole_frames
from fbod.recipe import Recipe

PLANNED_PIXELS = 2**21  # batches are planned and gathered together, up to this many pixels


class Feed:
    def __init__(
        self, frames: FrameSet, recipe: Recipe, sight: Sight, device: torch.device
    ) -> None:
        self._frames, self._recipe = frames, recipe
        self._sight, self._device = sight, device
        self.steps = recipe.steps_per_epoch(len(frames))
        width, height = (min(side, recipe.crop or side) for side in frames.size)
        self._steps_per_plan = max(1, PLANNED_PIXELS // (width * height * recipe.batch_size))
        self.augmentation = make_augmentation(recipe.augmentation, (width, height), not recipe.crop)

    def epoch(self, seed: int) -> Iterator[tuple[Batch, Slots]]:
        """Yield every window once, shuffled and augmented; a partial batch is dropped."""
        rng = np.random.default_rng(seed)
        batch_size, crop = self._recipe.batch_size, self._recipe.crop
        order = np.resize(rng.permutation(len(self._frames)), self.steps * batch_size)
        planned = self._steps_per_plan * batch_size
        for first in range(0, len(order), planned):
            windows = order[first : first + planned]
            if crop:
                views = random_crops(self._frames, windows, crop, self._sight, rng)
            else:
                views = whole_frames(self._frames, windows, self._sight)
            views = self.augmentation.draw(views, rng)
            yield from batches(
                self._frames, views, batch_size, self._device, self.augmentation.zooms
            )

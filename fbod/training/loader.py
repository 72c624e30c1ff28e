"""The batches of a training epoch."""

from collections.abc import Iterator

import numpy as np
import torch

from fbod.batching.augmentation import make_augmentation
from fbod.batching.batches import Batch, Slots, batches
from fbod.batching.frameset import FrameSet
from fbod.batching.views import Views, random_crops, whole_frames
from fbod.media.context import TemporalContext
from fbod.models.recipe import Recipe

PLANNED_PIXELS = 2**21  # batches are planned and gathered together, up to this many pixels


class BatchLoader:
    def __init__(
        self, frames: FrameSet, recipe: Recipe, context: TemporalContext, device: torch.device
    ) -> None:
        self._frames, self._recipe = frames, recipe
        self._context, self._device = context, device
        width, height = (min(side, recipe.crop or side) for side in frames.size)
        self._steps_per_plan = max(1, PLANNED_PIXELS // (width * height * recipe.batch_size))
        self.augmentation = make_augmentation(recipe.augmentation, (width, height), not recipe.crop)

    def of(self, frames: FrameSet) -> "BatchLoader":
        return BatchLoader(frames, self._recipe, self._context, self._device)

    def epoch(self, seed: int, steps: int | None = None) -> Iterator[tuple[Batch, Slots]]:
        """Yield `steps` batches of shuffled, augmented windows: by default, one pass."""
        rng = np.random.default_rng(seed)
        batch_size, crop = self._recipe.batch_size, self._recipe.crop
        steps = steps or self._recipe.steps_per_epoch(len(self._frames))
        order = np.resize(rng.permutation(len(self._frames)), steps * batch_size)
        planned = self._steps_per_plan * batch_size
        for first in range(0, len(order), planned):
            windows = order[first : first + planned]
            if crop:
                views = random_crops(self._frames, windows, crop, self._context, rng)
            else:
                views = whole_frames(self._frames, windows, self._context)
            views = self.augmentation.draw(views, rng)
            yield from self._batches(views, rng)

    def _batches(self, views: Views, rng: np.random.Generator) -> Iterator[tuple[Batch, Slots]]:
        size, zooms = self._recipe.batch_size, self.augmentation.zooms
        return batches(self._frames, views, size, self._device, zooms)

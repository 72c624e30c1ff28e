"""Painting flying objects onto footage, so that a detector can be trained with no label."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fbod.batching.augmentation import RichAugmentation, ScaledAugmentation
from fbod.batching.batches import Batch, Slots
from fbod.batching.frameset import FrameSet
from fbod.batching.views import Views
from fbod.media.context import TemporalContext
from fbod.models.recipe import Recipe
from fbod.training.loader import BatchLoader
from fbod.training.survey import survey_of

CROP = 128  # for a recipe of whole frames
PAINTED_SHARE = 0.65
SLOWEST, FASTEST = 0.15, 7.0  # pixels a frame
LEAST_RADIUS, MOST_RADIUS = 0.8, 0.9  # in pixels, and in box sides
BOX_PER_RADIUS = 1.5  # an object that outgrows the usual box gets a larger one
DARK_SHARE = 0.5
VISIBLE = 10  # grey levels


class PaintedLoader(BatchLoader):
    """Most crops get one object, with a box of `side` input pixels. No label is read."""

    def __init__(
        self,
        frames: FrameSet,
        recipe: Recipe,
        context: TemporalContext,
        device: torch.device,
        side: float,
    ) -> None:
        super().__init__(
            survey_of(frames), replace(recipe, crop=recipe.crop or CROP), context, device
        )
        self._side = side

    def _batches(self, views: Views, rng: np.random.Generator) -> Iterator[tuple[Batch, Slots]]:
        for batch, slots in super()._batches(views, rng):
            windows, boxes, shown = paint(batch.windows, self._side, rng)
            effects = batch.effects.clone()
            if isinstance(self.augmentation, RichAugmentation):
                effects[:, 1] *= ~shown  # its object must not be laid over the next crop
            if isinstance(self.augmentation, ScaledAugmentation):
                effects[:, 2], effects[:, 3:] = 1, 0  # a zoom would leave the painted box behind
            longest = math.ceil(max(1, BOX_PER_RADIUS * MOST_RADIUS) * self._side)
            yield (
                Batch(
                    windows, effects, boxes[:, None], shown[:, None], longest, batch.classes, None
                ),
                slots,
            )


def paint(windows: Tensor, side: float, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Return the painted (B, frames, 3, H, W) `windows`, the (B, 4) boxes, and which show."""
    count, frames, _, height, width = windows.shape

    def between(low: float, high: float, *shape: int) -> Tensor:
        drawn = rng.uniform(low, high, (count, *(shape or (1, 1, 1))))
        return torch.as_tensor(drawn, dtype=torch.float32, device=windows.device)

    def log_between(low: float, high: float) -> Tensor:
        return between(math.log(low), math.log(high)).exp()

    def steps(number: int) -> Tensor:
        return torch.arange(number, device=windows.device) + 0.5

    time = (steps(frames) - frames / 2)[:, None, None]
    x, y = between(0.15, 0.85) * width, between(0.15, 0.85) * height
    course, speed = between(0, math.tau), log_between(SLOWEST, FASTEST)
    wobble_x, wobble_y = (between(-0.25, 0.25, frames, 1, 1) for _ in "xy")
    dx = steps(width) - x - time * speed * course.cos() + wobble_x
    dy = steps(height)[:, None] - y - time * speed * course.sin() + wobble_y
    radius = log_between(LEAST_RADIUS, max(2, MOST_RADIUS * side))
    softness = between(0.16, 0.36)

    def ellipse(angle: Tensor, offset: Tensor | float, long: Tensor, short: Tensor) -> Tensor:
        """Return how far inside its edge each pixel lies."""
        along = (dx * angle.cos() - offset) / long + dy * (angle.sin() / long)
        across = dy * (angle.cos() / short) - dx * (angle.sin() / short)
        return along.square_().addcmul_(across, across).sqrt_().sub_(1).mul_(-short)

    # A body and two wings, which beat or are stiff.
    heading = between(0, math.tau)
    beat = (between(0, math.tau) + between(0.2, 1.3) * time).sin() * between(-0.4, 1.1).clamp(min=0)
    inside = ellipse(heading, 0, radius * between(0.4, 0.9), 0.3 * radius + 0.25)
    for sign in (1, -1):
        angle, breadth = heading + sign * (math.pi / 2 + beat), radius * between(0.12, 0.3) + 0.15
        inside = inside.maximum(ellipse(angle, 0.5 * radius, 0.7 * radius, breadth))
    opacity = between(0.35, 1) * (between(0, 1) < PAINTED_SHARE)
    cover = inside.div_(softness).sigmoid_().mul_(opacity)[:, :, None]
    shade = between(5, 80).where(between(0, 1) < DARK_SHARE, between(190, 255))[..., None]
    colour = shade + between(-12, 12, 1, 3, 1, 1)
    painted = windows.float().lerp_(colour, cover)
    change = (painted[:, frames // 2] - windows[:, frames // 2]).abs_().flatten(1).amax(1)
    middle = torch.cat([x, y], 1).flatten(1)
    half = (BOX_PER_RADIUS * radius).clamp(min=side).view(-1, 1) / 2
    boxes = torch.cat([middle - half, middle + half], 1)
    return painted.round_().clamp_(0, 255).byte(), boxes, change > VISIBLE

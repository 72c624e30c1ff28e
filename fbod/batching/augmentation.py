"""Augmentation in two halves: `draw` plans it on the host, `forward` changes a batch's pixels.

`forward` draws no random numbers, so it gives the same batch in a graph, compiled or on a CPU.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample

from fbod.batching.frameset import PADDING
from fbod.batching.views import Views
from fbod.media.boxes import centres, sizes
from fbod.media.letterbox import GREY

NOISE_OFFSETS = 2**20
MOST_ZOOM, ZOOMED_SHARE = 1.5, 0.5
NEARLY_SQUARE = 1.3  # a box's longer side over its shorter

Encode = Callable[[Tensor], Tensor]


class FlipAugmentation(nn.Module):
    """Left and right change places."""

    zooms = False

    def draw(self, views: Views, rng: np.random.Generator) -> Views:
        return views.flipped(rng.random((len(views), 2)) < (0.5, 0))

    def forward(self, windows: Tensor, effects: Tensor, encode: Encode) -> Tensor:
        return encode(windows)


class LightAugmentation(nn.Module):
    """Flips, time reversal and a change of exposure. It costs one pass over the input."""

    zooms = False

    def draw(self, views: Views, rng: np.random.Generator) -> Views:
        count = len(views)
        views = views.flipped(rng.random((count, 2)) < 0.5)
        rows = np.where(rng.random((count, 1)) < 0.5, views.rows[:, ::-1], views.rows)
        return replace(views, rows=rows, effects=np.exp(rng.uniform(-0.4, 0.4, (count, 1))))

    def forward(self, windows: Tensor, effects: Tensor, encode: Encode) -> Tensor:
        return encode(windows).mul_(effects[..., None, None])


class RichAugmentation(LightAugmentation):
    """Also a camera that pans and shakes, quarter turns, and another crop's scenery laid over."""

    def __init__(self, upright: bool) -> None:
        super().__init__()
        self._upright = upright

    def draw(self, views: Views, rng: np.random.Generator) -> Views:
        views, (count, frames) = super().draw(views, rng), views.rows.shape
        times = np.arange(frames)[:, None] - frames // 2
        pans, shakes, turned, overlaid = rng.random((4, count)) < [[0.4], [0.3], [0.5], [0.7]]
        speed = rng.normal(size=(count, 1, 2)) * np.exp(rng.uniform(-1.5, 1.5, (count, 1, 1)))
        shake = rng.normal(0, 0.7, (count, frames, 2)) * (times != 0)
        drift = pans[:, None, None] * speed * times + shakes[:, None, None] * shake
        if self._upright:  # a long object on end is a new shape to learn, which blurs all boxes
            sides = sizes(views.boxes)
            square = sides.max(-1) <= NEARLY_SQUARE * sides.min(-1)
            turned &= (square | (views.box_ids < 0)).all(1)
        scenery = (views.box_ids == PADDING).all(1) * overlaid * rng.random(count)
        views = replace(
            views,
            origins=views.origins + drift.round().astype(int),
            effects=np.column_stack([views.effects, scenery]),
        )
        return views.transposed(turned) if views.size[0] == views.size[1] else views

    def forward(self, windows: Tensor, effects: Tensor, encode: Encode) -> Tensor:
        """Each view that shows no box lends its detail and motion to the next in the batch."""
        inputs = super().forward(windows, effects[:, :1], encode)
        scenery = (inputs - inputs.mean((2, 3), keepdim=True)) * effects[:, 1:, None, None]
        return inputs.add_(scenery.roll(1, 0))


class ScaledAugmentation(RichAugmentation):
    """Also nearer and farther, about the middle of a crop's first box."""

    zooms = True

    def __init__(self) -> None:
        super().__init__(upright=True)

    def draw(self, views: Views, rng: np.random.Generator) -> Views:
        views, count = super().draw(views, rng), len(views)
        scale = MOST_ZOOM ** (
            rng.uniform(-1, 1, (count, 1)) * (rng.random((count, 1)) < ZOOMED_SHARE)
        )
        boxed = views.box_ids[:, :1] >= 0
        pivot = np.where(boxed, centres(views.boxes[:, 0]), np.divide(views.size, 2))
        shift = pivot * (1 - scale)
        boxes = views.boxes * scale[:, None] + np.tile(shift, 2)[:, None]
        return replace(views, boxes=boxes, effects=np.hstack([views.effects, scale, shift]))

    def forward(self, windows: Tensor, effects: Tensor, encode: Encode) -> Tensor:
        inputs = super().forward(windows, effects[:, :2], encode)
        return zoomed(inputs, effects[:, 2:3], effects[:, 3:])


class PaperAugmentation(nn.Module):
    """Flips, noise, HSV gains, and on whole frames a crop that is enlarged to fill the input."""

    def __init__(self, view_size: tuple[int, int], zooms: bool) -> None:
        super().__init__()
        self.zooms = zooms
        # Each frame's noise is a stretch of this, from a random offset.
        length = 3 * view_size[0] * view_size[1] + NOISE_OFFSETS
        self.noise = nn.Buffer(torch.randn(length, generator=torch.Generator().manual_seed(0)))

    def draw(self, views: Views, rng: np.random.Generator) -> Views:
        count = len(views)

        def sometimes(probability: float) -> np.ndarray:
            return rng.random((count, 1)) < probability

        # Three independent flips (vertical, horizontal, both) come to two independent ones.
        views = views.flipped(rng.random((count, 2)) < 0.5)
        noise = sometimes(0.15) * rng.uniform(0, 2.55, views.rows.shape)
        offsets = rng.integers(NOISE_OFFSETS, size=views.rows.shape)
        gains = 1 + sometimes(0.75) * rng.uniform(-1, 1, (count, 3)) * (0.015, 0.7, 0.4)
        scale, shift, kept = np.ones((count, 1)), np.zeros((count, 2)), views.pictures
        if self.zooms:
            kept = np.where(sometimes(0.3), _crop_around_boxes(views, rng), kept)
            sides = kept[:, 2:] - kept[:, :2]
            scale = (views.size / sides).min(1, keepdims=True)
            shift = (views.size - sides * scale).clip(min=0) // 2 - kept[:, :2] * scale
        boxes = views.boxes * scale[:, None] + np.tile(shift, 2)[:, None]
        pictures = kept * scale + np.tile(shift, 2)
        effects = np.hstack([noise, offsets, gains, scale, shift, pictures])
        return replace(views, boxes=boxes, pictures=pictures, effects=effects)

    def forward(self, windows: Tensor, effects: Tensor, encode: Encode) -> Tensor:
        widths = [windows.shape[1]] * 2 + [3, 1, 2, 4]
        sigma, offsets, gains, scale, shift, picture = effects.split(widths, dim=1)
        noise = self.noise.unfold(0, windows[0, 0].numel(), 1)[offsets.long()].view(windows.shape)
        frames = torch.addcmul(windows.float(), noise, sigma[..., None, None, None]).clamp(0, 255)
        frames = scale_hsv(frames, gains).flatten(1, 2)

        height, width = frames.shape[2:]
        x, y = (torch.arange(n, device=frames.device)[None] + 0.5 for n in (width, height))
        if self.zooms:
            frames = zoomed(frames, scale, shift)
        x1, y1, x2, y2 = picture.split(1, dim=1)
        shown = ((x > x1) & (x < x2))[:, None, None, :] & ((y > y1) & (y < y2))[:, None, :, None]
        return encode(torch.where(shown, frames, GREY).view(windows.shape))


Augmentation = FlipAugmentation | LightAugmentation | PaperAugmentation


def make_augmentation(name: str, view_size: tuple[int, int], whole_frames: bool) -> Augmentation:
    if name == "paper":
        return PaperAugmentation(view_size, zooms=whole_frames)
    if name == "scaled":
        return ScaledAugmentation()
    if name == "flip":
        return FlipAugmentation()
    return LightAugmentation() if name == "light" else RichAugmentation(name == "upright")


def zoomed(planes: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Move each pixel of (B, channels, H, W) to its place times (B, 1) `scale` plus `shift`."""
    height, width = planes.shape[2:]
    x, y = (torch.arange(n, device=planes.device)[None] + 0.5 for n in (width, height))
    from_x = ((x - shift[:, :1]) / scale * (2 / width) - 1)[:, None, :]
    from_y = ((y - shift[:, 1:]) / scale * (2 / height) - 1)[:, :, None]
    grid = torch.stack(torch.broadcast_tensors(from_x, from_y), dim=-1)
    return grid_sample(planes, grid, padding_mode="border", align_corners=False)


def scale_hsv(frames: Tensor, gains: Tensor) -> Tensor:
    """Multiply hue, saturation and value of (B, T, 3, H, W) RGB in [0, 255] by (B, 3) `gains`."""
    red, green, blue = frames.unbind(2)
    value = torch.maximum(torch.maximum(red, green), blue)
    chroma = value - torch.minimum(torch.minimum(red, green), blue)
    hue = torch.where(
        value == red,
        green - blue,
        torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    hue_gain, saturation_gain, value_gain = gains[..., None, None, None].unbind(1)
    hue = ((hue / chroma.clamp(min=1e-6)) % 6 * hue_gain).clamp(max=6)
    saturation = (chroma / value.clamp(min=1e-6) * saturation_gain).clamp(max=1)
    value = (value * value_gain).clamp(max=255)
    sectors = [(hue + start) % 6 for start in (5, 3, 1)]
    return torch.stack(
        [value * (1 - saturation * torch.minimum(k, 4 - k).clamp(0, 1)) for k in sectors], dim=2
    )


def _crop_around_boxes(views: Views, rng: np.random.Generator) -> np.ndarray:
    """Put each edge between the picture's and the hull of its boxes, or its central half."""
    valid, pictures = (views.box_ids >= 0)[..., None], views.pictures
    low = np.where(valid, views.boxes[..., :2], np.inf).min(1)
    high = np.where(valid, views.boxes[..., 2:], -np.inf).max(1)
    central = 0.75 * pictures + 0.25 * np.roll(pictures, 2, -1)
    hull = np.where(valid.any(1), np.hstack([low, high]), central)
    return pictures + rng.random(pictures.shape) * (hull - pictures)

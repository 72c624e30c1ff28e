"""Naming what a one-class detector has found, from an enlarged crop and how it moves.

A class head on a few pixels learns the scene. A frozen ImageNet network on a crop learns the shape.
"""

from collections import OrderedDict
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import grid_sample, interpolate

from fbod.media.boxes import centres, sizes
from fbod.models.hub import hub_weights

BACKBONE = "resnet18.a1_in1k"
STAGES = ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3")
LOOKS, MOVES = 128 + 256, 8  # features
CROP_SIDE, MOTION_SIDE = 96, 48  # pixels, after enlarging
CROP_REACH, MOTION_REACH = 1.2, 2.0  # in the box's longer side
NOISE = 3.0  # grey levels, which normalising must not blow up


def backbone_file() -> Path:
    way_out = "They tell classes apart. To merge the classes, list them in data.classes."
    return hub_weights(f"timm/{BACKBONE}", BACKBONE, way_out)


class Namer(nn.Module):
    def __init__(self, classes: int) -> None:
        from torchvision.models import resnet18  # a second to import

        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            whole, self.head = resnet18(), nn.Linear(LOOKS + MOVES, classes)
        self.backbone = nn.Sequential(OrderedDict((name, getattr(whole, name)) for name in STAGES))
        self.requires_grad_(False).eval()

    def pretrain(self) -> None:
        weights = load_file(backbone_file())
        self.backbone.load_state_dict({key: weights[key] for key in self.backbone.state_dict()})

    def forward(self, window: Tensor, boxes: Tensor) -> Tensor:
        """Return (K, classes) votes, which add up along a track, for K boxes in one window."""
        return self.head(self.features(window, boxes)).log_softmax(1)

    def features(self, window: Tensor, boxes: Tensor) -> Tensor:
        """`window` is (frames, 3, H, W) RGB in [0, 255]."""
        crops = _crops(window[len(window) // 2], boxes, CROP_REACH, CROP_SIDE)
        crops = crops - crops.mean((2, 3), keepdim=True)
        crops = crops / (crops.square().mean((1, 2, 3), keepdim=True).sqrt() + NOISE)
        second = self.backbone[:-1](crops)
        looks = [maps.mean((2, 3)) for maps in (second, self.backbone[-1](second))]
        moves = _moves(_crops(window[:, 1], boxes, MOTION_REACH, MOTION_SIDE))
        return torch.cat([*looks, moves], 1)


def _crops(planes: Tensor, boxes: Tensor, reach: float, side: int) -> Tensor:
    """Return (K, channels, side, side) squares of the (channels, H, W) `planes`."""
    steps = torch.linspace(-0.5, 0.5, side, device=boxes.device)
    spans = reach * sizes(boxes).amax(1).clamp(min=4)
    x, y = (centres(boxes)[..., None] + spans[:, None, None] * steps).unbind(1)
    x, y = 2 * x / planes.shape[2] - 1, 2 * y / planes.shape[1] - 1
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[..., None]), -1).flatten(0, 1)
    column = grid_sample(planes[None].float(), grid[None], "bilinear", "border", False)
    return column[0].unflatten(1, (-1, side)).transpose(0, 1)


def _moves(crops: Tensor) -> Tensor:
    """Sum up (K, frames, side, side) by each frame's blob: wings beat, and a hull does not."""
    coarse = interpolate(crops, scale_factor=0.5, mode="bilinear")
    contrast = (coarse - coarse.mean((2, 3), keepdim=True)).abs()
    peak = contrast.amax((1, 2, 3), keepdim=True)
    mass = (contrast - peak / 3).relu() + 1e-4
    total = mass.sum((2, 3))
    steps = torch.linspace(-1, 1, mass.shape[-1], device=mass.device)
    shares = torch.stack([mass.sum(2), mass.sum(3)], 2) / total[..., None, None]
    place = (shares * steps).sum(-1)
    spread = (shares * (steps - place[..., None]).square()).sum(-1).add(1e-4).log()

    def unsteadiness(values: Tensor) -> Tensor:
        return ((values - values.mean(1, keepdim=True)).abs().mean(1) + 3e-3).log()

    area = (total[..., None] / (peak[..., 0] + NOISE)).log()
    return torch.cat([*map(unsteadiness, (place, spread, area)), spread.mean(1), area.mean(1)], 1)

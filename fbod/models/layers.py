"""Layers that several networks use."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate


def doubled(maps: Tensor) -> Tensor:
    """Upsample by two, repeating cells."""
    # Autocast would widen the result to float32, and with it the layers that follow.
    with torch.autocast(maps.device.type, enabled=False):
        return interpolate(maps, scale_factor=2.0)

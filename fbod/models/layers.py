"""Layers that torch has, in forms that run faster here."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, mish


def doubled(maps: Tensor) -> Tensor:
    """Upsample by two, repeating cells."""
    # Autocast would widen the result to float32, and with it the layers that follow.
    with torch.autocast(maps.device.type, enabled=False):
        return interpolate(maps, scale_factor=2.0)


class Mish(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return mish_by_one_exponential(x) if torch.compiler.is_compiling() else mish(x)


def mish_by_one_exponential(x: Tensor) -> Tensor:
    """x·tanh(ln(1 + eˣ)), rearranged. Fused into one kernel, it spares a logarithm and a tanh."""
    exponential = x.float().clamp(max=20).exp()
    n = exponential * (exponential + 2)
    return (x * (n / (n + 2))).to(x.dtype)

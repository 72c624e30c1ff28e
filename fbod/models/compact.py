"""`fbod-small` and `fbod-nano`: small U-nets over a frame and its motion."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import torch
from annotated_types import Interval
from torch import Tensor, nn
from torch.nn.functional import conv2d

from fbod.models.detector import START_LOGIT, Prediction
from fbod.models.heat_map import HeatMapDetector
from fbod.models.layers import doubled
from fbod.models.registry import register_model

Width = Annotated[int, Interval(ge=4, le=128)]


class Block(nn.Module):
    """Convolution, BatchNorm and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        if self.training or x.is_cuda or torch.compiler.is_exporting():
            return self.norm(self.conv(x)).relu_()
        return conv2d(x, *self.folded(), self.conv.stride, self.conv.padding).relu_()

    def folded(self) -> tuple[Tensor, Tensor]:
        """A CPU's convolution adds a bias for free, so folding BatchNorm in saves a pass."""
        norm = self.norm
        statistics: Any = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        return nn.utils.fuse_conv_bn_weights(self.conv.weight, None, *statistics)

    def frozen(self) -> nn.Sequential:
        self.conv.weight, self.conv.bias = self.folded()
        return nn.Sequential(self.conv, nn.ReLU(inplace=True))


class CompactNet(HeatMapDetector):
    """Goes down to stride 16, doubling its width, and adds its way back up to stride 4."""

    stride = 4
    small_crops = True

    def __init__(self, width: int, weights: Path | None) -> None:
        super().__init__()
        self.go_on_from(weights)
        self.stem = Block(self.input_channels, width, stride=2)
        self.down = nn.ModuleList(
            nn.Sequential(Block(n, 2 * n, stride=2), Block(2 * n, 2 * n))
            for n in (width, 2 * width, 4 * width)
        )
        self.narrow = nn.ModuleList(Block(2 * n, n, kernel=1) for n in (4 * width, 2 * width))
        self.fuse = nn.ModuleList(Block(n, n) for n in (4 * width, 2 * width))
        self.head = nn.Conv2d(2 * width, 5, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias = nn.Parameter(self.head.weight.new_zeros(5))

    def fit_heads(self, classes: int, classifiers: int) -> None:
        # Twins take over from the head's first channel. Linear ones could hardly disagree.
        width = self.head.in_channels
        self.twins = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 1), nn.ReLU(), nn.Conv2d(width, 1, 1))
            for _ in range(classifiers if classifiers > 1 else 0)
        )

    def classifier_modules(self) -> list[nn.Module]:
        return list(self.twins)

    @torch.no_grad()
    def freeze(self) -> None:
        """Fold BatchNorm into the convolutions, and `encode`, which is linear, into the first."""
        for name, block in list(self.named_modules()):
            if isinstance(block, Block):
                self.set_submodule(name, block.frozen())
        if type(self).encode is not HeatMapDetector.encode:
            return
        frames = 2 * self.reach + 1
        pixels = torch.eye(3 * frames).view(-1, frames, 3, 1, 1)  # each with one plane lit
        # Only for green do two planes of `_stacked` hold the same, and the second is left out.
        effects, planes = self.encode(pixels).flatten(1), self._stacked(pixels).flatten(1)
        planes[:, 3 + self.reach] = 0
        first: Any = next(self.stem.children())
        first.weight.copy_(torch.einsum("oeyx,pe->opyx", first.weight, planes.T @ effects))
        self.encode = self._stacked  # type: ignore[method-assign]

    def _stacked(self, windows: Tensor) -> Tensor:
        """Lay the bytes out with channels last, which costs a third of doing so with floats."""
        planes = *windows[:, self.reach].unbind(1), *windows[:, :, 1].unbind(1)
        return torch.stack(planes, -1).float().permute(0, 3, 1, 2)

    def forward(self, inputs: Tensor) -> Prediction:
        levels = [self.stem(inputs.contiguous(memory_format=torch.channels_last))]
        for down in self.down:
            levels.append(down(levels[-1]))
        x = deepest = levels.pop()
        for narrow, fuse in zip(self.narrow, self.fuse, strict=True):
            x = fuse(levels.pop() + doubled(narrow(x)))
        prediction = self.decode(self.head(x))._replace(deepest=deepest, hidden=(x,))
        if not self.twins:
            return prediction
        first, second = (twin(x)[:, 0].float() + START_LOGIT for twin in self.twins)
        return prediction._replace(logits=first, twin_logits=second)


@register_model("fbod-small")
class FbodSmall(CompactNet):
    """A compact model for a GPU, or a patient CPU."""

    recipe = replace(HeatMapDetector.recipe, batch_size=32, crop=128)

    def __init__(self, width: Width = 16, weights: Path | None = None) -> None:
        super().__init__(width, weights)


@register_model("fbod-nano")
class FbodNano(CompactNet):
    """A compact model for a CPU."""

    def __init__(self, width: Width = 8, weights: Path | None = None) -> None:
        super().__init__(width, weights)

"""`fbod-net`: the FBOD-SV network of Sun et al., with 42,725,251 parameters."""

from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbod.models import simota
from fbod.models.detector import Detector, Prediction, Targets
from fbod.models.layers import Mish, doubled
from fbod.models.recipe import Recipe
from fbod.models.registry import register_model

LEAK = 0.1
ALIGNED = 16  # tensor cores want channels in eights, and five RGB frames make 15


def leaky(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return _block(inputs, outputs, kernel, 1, nn.LeakyReLU(LEAK, inplace=True))


def mish(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return _block(inputs, outputs, kernel, stride, Mish())


def _block(inputs: int, outputs: int, kernel: int, stride: int, act: nn.Module) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), act)


def bottleneck(inputs: int, narrow: int, layers: int) -> nn.Sequential:
    """Alternate 1×1 convolutions to `narrow` channels with 3×3 ones to twice that."""
    blocks = [leaky(inputs, narrow, 1)]
    for _ in range(layers // 2):
        blocks += [leaky(narrow, 2 * narrow, 3), leaky(2 * narrow, narrow, 1)]
    return nn.Sequential(*blocks)


def confidence_head() -> nn.Sequential:
    return nn.Sequential(leaky(32, 32, 3), nn.Conv2d(32, 1, 1))


class AlignedBlock(nn.Module):
    """A leaky 3×3 block on maps padded to `ALIGNED` channels, which adds no parameters."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, bias=False)
        self.scale, self.shift = (
            nn.Parameter(torch.ones(outputs)),
            nn.Parameter(torch.zeros(outputs)),
        )
        self.mean, self.variance = nn.Buffer(torch.zeros(ALIGNED)), nn.Buffer(torch.ones(ALIGNED))

    def forward(self, x: Tensor) -> Tensor:
        extra_in, extra_out = ALIGNED - self.conv.in_channels, ALIGNED - self.conv.out_channels
        weight = functional.pad(self.conv.weight, (0, 0, 0, 0, 0, extra_in, 0, extra_out))
        scale, shift = (functional.pad(p, (0, extra_out)) for p in (self.scale, self.shift))
        x = functional.conv2d(x, weight, padding=1)
        x = functional.batch_norm(x, self.mean, self.variance, scale, shift, self.training)
        return functional.leaky_relu(x, LEAK, inplace=True)


class CoAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features, self.gate = AlignedBlock(15, 15), AlignedBlock(15, 15)
        self.out = AlignedBlock(15, 16)

    def forward(self, x: Tensor) -> Tensor:
        features = self.features(x)
        return self.out(features + features * self.gate(features).sigmoid())


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Stage(nn.Module):
    """One cross-stage block of CSPDarknet-53, which halves the map."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        half = width // 2
        branch = width if blocks == 1 else half
        residuals = [Residual(mish(branch, half, 1), mish(half, branch, 3)) for _ in range(blocks)]
        self.down = mish(half, width, 3, stride=2)
        self.main = nn.Sequential(mish(width, branch, 1), *residuals, mish(branch, branch, 1))
        self.side = mish(width, branch, 1)
        self.merge = mish(2 * branch, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        return self.merge(torch.cat([self.main(x), self.side(x)], dim=1))


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = mish(16, 32, 3)
        self.stages = nn.ModuleList(map(Stage, (64, 128, 256, 512, 1024), (1, 2, 8, 8, 4)))

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = [self.stem(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class PyramidPooling(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.before, self.after = bottleneck(1024, 512, 3), bottleneck(2048, 512, 3)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [self.before(x)]
        for _ in range(3):  # pooling by 5 again and again gives the windows of 5, 9 and 13
            pooled.append(functional.max_pool2d(pooled[-1], 5, stride=1, padding=2))
        return self.after(torch.cat(pooled[::-1], dim=1))


class Up(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lateral, self.coarse = leaky(width, width // 2, 1), leaky(width, width // 2, 1)
        self.fuse = bottleneck(width, width // 2, 5)

    def forward(self, coarse: Tensor, lateral: Tensor) -> Tensor:
        return self.fuse(torch.cat([self.lateral(lateral), doubled(self.coarse(coarse))], dim=1))


@register_model("fbod-net")
class FbodNet(Detector):
    """The paper's network, loss and recipe."""

    recipe = Recipe()
    repeat_edges = False
    max_candidates = 4096  # at stride 2, each object lights some hundreds of cells

    def __init__(
        self, init: Literal["paper", "fan-out"] = "paper", weights: Path | None = None
    ) -> None:
        super().__init__()
        self.go_on_from(weights)
        self.co_attention, self.backbone = CoAttention(), Backbone()
        self.spp_block = PyramidPooling()
        self.decoder = nn.ModuleList(map(Up, (512, 256, 128, 64)))
        self.confidence_head = confidence_head()
        self.box_head = nn.Sequential(leaky(32, 32, 3), box_layer := nn.Conv2d(32, 4, 1))
        self.twin_head: nn.Module | None = None
        self._init = init
        self._initialise(self)
        # Start from a sensible box: an object that no predicted box overlaps gets no gradient.
        nn.init.normal_(box_layer.weight, std=0.001)
        box_layer.bias = nn.Parameter(torch.tensor([-0.1, -0.1, 0.1, 0.1]))

    def fit_heads(self, classes: int, classifiers: int) -> None:
        if classifiers > 1:
            self.twin_head = confidence_head()
            self._initialise(self.twin_head)

    def classifier_modules(self) -> list[nn.Module]:
        return [self.confidence_head, *filter(None, [self.twin_head])]

    def encode(self, windows: Tensor) -> Tensor:
        return functional.pad(windows.flatten(1, 2), (0, 0, 0, 0, 0, 1)) / 255

    def forward(self, inputs: Tensor) -> Prediction:
        maps = self.backbone(
            self.co_attention(inputs.contiguous(memory_format=torch.channels_last))
        )
        deepest = maps.pop()
        x = self.spp_block(deepest)
        for up in self.decoder:
            x = up(x, maps.pop())
        hidden = self.confidence_head[0](x)
        prediction = simota.decode(self.confidence_head[1](hidden)[:, 0], self.box_head(x))
        twin = self.twin_head(x)[:, 0].float() if self.twin_head else None
        return prediction._replace(twin_logits=twin, deepest=deepest, hidden=(hidden,))

    def loss(self, prediction: Prediction, targets: Targets, weights: Tensor) -> Tensor:
        return simota.loss(prediction, targets, weights)

    def score(self, prediction: Prediction, targets: Targets) -> tuple[Tensor, Tensor]:
        return simota.score(prediction, targets)

    def _initialise(self, part: nn.Module) -> None:
        for module in part.modules():
            if isinstance(module, nn.Conv2d) and self._init == "paper":
                nn.init.normal_(module.weight, std=0.1)
            elif isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out")

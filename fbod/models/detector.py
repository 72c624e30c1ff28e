"""What the training loop asks of a detector. All shapes are fixed, so a step can be captured."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fbod.media.context import TemporalContext
from fbod.models.recipe import Recipe
from strategies import Instances
from strategies.errors import InputError

START_LOGIT = math.log(0.01 / (1 - 0.01))
GOING_ON_SLOWER = 4
TOP_SHARE = 0.01  # of the anchors: small objects cover few


class Prediction(NamedTuple):
    logits: Tensor  # (B, rows, columns) for one class; else (B, anchors, classes)
    boxes: Tensor  # (B, rows, columns, 4) or (B, anchors, 4): corners in input pixels
    twin_logits: Tensor | None = None  # as `logits`, of the second classifier
    bag_logits: Tensor | None = None  # as `logits`, of the multiple-instance head
    deepest: Tensor | None = None  # (B, channels, h, w) the backbone's last map
    hidden: tuple[Tensor, ...] = ()  # the first classifier's last hidden map, level by level


class Targets(NamedTuple):
    boxes: Tensor  # (B, M, 4) corners in input pixels; they may lie partly outside
    valid: Tensor  # (B, M), false in the slots that pad an image to M boxes
    longest_side: int  # no box is wider or higher than this
    classes: Tensor | None = None  # (B, M)
    ignored: Tensor | None = None  # (B, M), true in the slots, not valid, of boxes to ignore


class Detector(nn.Module, ABC):
    recipe: Recipe  # how it trains where the user sets nothing
    repeat_edges: bool  # beyond a clip's ends it sees the middle frame again, else black
    max_candidates: int  # cells per image that go on to non-maximum suppression
    reach = 2  # neighbouring frames that it sees on each side: 0 to 2
    nms_iou = 0.3
    many_classes = False  # whether `fit_heads` can give it several; else a `Namer` tells them apart
    small_crops = False  # whether it takes any multiple of 16 pixels, as `detect` needs to skim
    max_gradient_norm: float | None = None
    goes_on_from: Path | None = None  # a model folder

    @abstractmethod
    def encode(self, windows: Tensor) -> Tensor:
        """Map (B, frames, 3, H, W) RGB in [0, 255], uint8 or float, to the input of `forward`."""

    @abstractmethod
    def forward(self, inputs: Tensor) -> Prediction: ...

    @abstractmethod
    def loss(self, prediction: Prediction, targets: Targets, weights: Tensor) -> Tensor:
        """Return the batch's loss. The (B, M) `weights` scale only their boxes' own terms."""

    @abstractmethod
    def score(self, prediction: Prediction, targets: Targets) -> tuple[Tensor, Tensor]:
        """Return the (B, M) confidence and bounded loss of each box."""

    def detection_scores(self, prediction: Prediction) -> Tensor:
        """Return, in the shape of the logits, the score with which each offers its box."""
        return prediction.logits.sigmoid()

    def fit_heads(self, classes: int, classifiers: int) -> None:
        """Build what depends on the data and the strategy. Called once, after `__init__`."""
        if classifiers > 1:
            raise InputError(f"{type(self).__name__} cannot have the twin heads that mi-aod needs.")

    def classifier_modules(self) -> list[nn.Module]:
        """Return the parameter group `classifiers`. All else is the `body`."""
        return []

    def go_on_from(self, folder: Path | None) -> None:
        """Let training start from that model folder, gently, so as not to forget it."""
        if folder:
            self.goes_on_from = Path(folder)
            self.recipe = replace(self.recipe, lr=self.recipe.lr / GOING_ON_SLOWER)

    def freeze(self) -> None:
        """Trade the ability to train, save or load for speed on a CPU."""

    def fetch(self) -> None:
        """Make sure that what `pretrain` needs is on this machine."""

    def pretrain(self) -> None:
        """Load any weights that training starts from."""

    @property
    def context(self) -> TemporalContext:
        return TemporalContext(self.reach, self.repeat_edges)

    def candidates(self, prediction: Prediction) -> Tensor:
        """Return (B, K, 7), by falling score: corners, score, class and anchor."""
        scores = self.detection_scores(prediction).flatten(1)
        boxes = prediction.boxes.flatten(1, -2)
        classes = scores.shape[1] // boxes.shape[1]
        scores, places = scores.topk(min(self.max_candidates, scores.shape[1]))
        anchors = places // classes
        details = torch.stack([scores, (places % classes).float(), anchors.float()], dim=-1)
        return torch.cat([boxes.gather(1, anchors[..., None].expand(-1, -1, 4)), details], dim=-1)

    def instances(self, prediction: Prediction) -> Instances:
        shape = len(prediction.boxes), math.prod(prediction.boxes.shape[1:-1]), -1
        heads = [head for head in (prediction.logits, prediction.twin_logits) if head is not None]
        logits = torch.stack([head.reshape(shape) for head in heads])
        cells = [math.prod(level.shape[2:]) for level in prediction.hidden] or [1]
        levels = tuple(count * shape[1] // sum(cells) for count in cells)
        return Instances(logits, levels, prediction.bag_logits)

    def anchor_centres(self, prediction: Prediction, size: tuple[int, int]) -> Tensor:
        """Return (anchors, 2): x and y in an input of `size`."""
        rows, columns = prediction.logits.shape[1:]
        return _grid(size, rows, columns, prediction.logits.device)

    def top_anchors(self, anchors: int) -> int:
        """How many of its most uncertain anchors decide a frame's uncertainty."""
        return math.ceil(anchors * TOP_SHARE)


@cache
def _grid(size: tuple[int, int], rows: int, columns: int, device: torch.device) -> Tensor:
    y, x = (torch.arange(n, device=device) + 0.5 for n in (rows, columns))
    return torch.cartesian_prod(y * size[1] / rows, x * size[0] / columns).flip(1).T.contiguous().T

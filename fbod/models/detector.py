"""What the training loop asks of a detector. All shapes are fixed, so a step can be captured."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from fbod.recipe import Recipe


class Prediction(NamedTuple):
    logits: Tensor  # (B, rows, columns), one anchor per cell
    boxes: Tensor  # (B, rows, columns, 4) corners in input pixels


class Targets(NamedTuple):
    boxes: Tensor  # (B, M, 4) corners in input pixels; they may lie partly outside
    valid: Tensor  # (B, M), false in the slots that pad an image to M boxes
    longest_side: int  # no box is wider or higher than this


class Detector(nn.Module, ABC):
    recipe: Recipe  # how it trains where the user sets nothing
    repeat_edges: bool  # beyond a clip's ends it sees the middle frame again, else black
    max_candidates: int  # cells per image that go on to non-maximum suppression

    @abstractmethod
    def encode(self, windows: Tensor) -> Tensor:
        """Map (B, 5, 3, H, W) RGB in [0, 255], uint8 or float, to the input of `forward`."""

    @abstractmethod
    def forward(self, inputs: Tensor) -> Prediction: ...

    @abstractmethod
    def loss(self, prediction: Prediction, targets: Targets, weights: Tensor) -> Tensor:
        """Return the batch's loss. The (B, M) `weights` scale only their boxes' own terms."""

    @abstractmethod
    def score(self, prediction: Prediction, targets: Targets) -> tuple[Tensor, Tensor]:
        """Return the (B, M) confidence and bounded loss of each box."""

    def detection_scores(self, prediction: Prediction) -> Tensor:
        """Return the (B, rows, columns) score with which each cell offers its box."""
        return prediction.logits.sigmoid()

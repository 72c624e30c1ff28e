"""What a strategy knows about the boxes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor


def _nothing() -> Tensor:
    return torch.empty(0)


@dataclass(frozen=True)
class Scores:
    """One peer's view of N boxes, as tensors on the CPU: (N,) where nothing else is said."""

    confidence: Tensor  # the highest probability over the box's own anchors
    loss: Tensor  # the bounded loss l over the same anchors
    grade: Tensor  # 0 easy, 1 ordinary, 2 hard, 3 very hard
    box_id: Tensor = field(default_factory=_nothing)  # as in the confidence tables
    peer: Tensor = field(default_factory=_nothing)
    boxes: Tensor = field(default_factory=_nothing)  # (N, 4) the labels' corners, in source pixels
    classes: Tensor = field(default_factory=_nothing)
    clip: Tensor = field(default_factory=_nothing)  # its number among the training clips
    frame: Tensor = field(default_factory=_nothing)
    history: Tensor = field(default_factory=_nothing)  # (earlier epochs, N) confidences
    locate: Callable[[], Tensor] = _nothing  # (N, 5). It costs a pass, so only those who ask pay.

    @property
    def predicted(self) -> Tensor:
        """(N, 4): the peer's own box for what it sees within one box side of each label."""
        return self.locate()[:, :4].clone()

    @property
    def predicted_score(self) -> Tensor:
        """How sure the peer is of `predicted`. A loose label does not lower it."""
        return self.locate()[:, 4].clone()

    def __len__(self) -> int:
        return len(self.confidence)

    def copy(self) -> "Scores":
        tensors = {name: value for name, value in vars(self).items() if name != "locate"}
        return replace(self, **{name: value.clone() for name, value in tensors.items()})

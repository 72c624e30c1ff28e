"""What a strategy knows about the boxes."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Scores:
    """One peer's view of N boxes, as (N,) tensors on the CPU."""

    confidence: Tensor  # the highest probability over the box's own anchors
    loss: Tensor  # the bounded loss l over the same anchors
    grade: Tensor  # 0 easy, 1 ordinary, 2 hard, 3 very hard

    def __len__(self) -> int:
        return len(self.confidence)

    def copy(self) -> "Scores":
        return Scores(self.confidence.clone(), self.loss.clone(), self.grade.clone())

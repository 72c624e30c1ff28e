"""What a detector's classifiers say of each anchor: MI-AOD's instances."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Instances:
    """One peer's view of B frames, with A anchors and C classes."""

    logits: Tensor  # (classifiers, B, A, C); the first classifier is the one that detects
    levels: tuple[int, ...]  # how many of the anchors each level of the pyramid has, in order
    bag_logits: Tensor | None = None  # (B, A, C) of the multiple-instance head, if there is one

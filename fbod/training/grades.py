"""Difficulty grades for labels that come without any."""

import torch
from torch import Tensor

from fbod.models.recipe import Recipe

EASY_SHARE = 0.7
MAX_GRADING_EPOCHS = 10


def grading_epochs(recipe: Recipe) -> int:
    """The length of the all-samples training that grades. Often it is the prior, and so free."""
    return min(recipe.prior_epochs or max(1, recipe.epochs // 3), MAX_GRADING_EPOCHS)


def grades_from_confidence(confidence: Tensor, easy_share: float = EASY_SHARE) -> Tensor:
    """Grade the most confident `easy_share` 0 and 1, by halves, and the rest 2 and 3."""
    rank = confidence.argsort(descending=True, stable=True).argsort()
    limits = torch.tensor([easy_share / 2, easy_share, (1 + easy_share) / 2]) * len(rank)
    return torch.bucketize(rank, limits.round().long(), right=True)


def grading_note(easy_share: float = EASY_SHARE) -> str:
    return (
        "The labels have no difficulty grades, so a short all-samples model grades the boxes: "
        f"the {easy_share:.0%} that it is most confident of count as easy."
    )

"""From a network's score to the chance that its detection is true."""

from typing import Annotated, NamedTuple

import torch
from annotated_types import Interval
from torch import Tensor


class Calibration(NamedTuple):
    """Platt's: a line through the logits. It keeps the order of the detections."""

    slope: Annotated[float, Interval(gt=0, le=100)]
    shift: Annotated[float, Interval(ge=-100, le=100)]

    def __call__(self, scores: Tensor) -> Tensor:
        return (self.slope * (scores.log() - (-scores).log1p()) + self.shift).sigmoid()

    def of(self, score: float) -> float:
        return float(self(torch.tensor(score)))

    def in_candidates(self, candidates: Tensor) -> Tensor:
        before, scores, after = candidates.tensor_split([4, 5], -1)
        return torch.cat([before, self(scores), after], -1)

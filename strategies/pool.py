"""The unlabelled frames that a pick chooses from, and the gap that keeps its choices apart."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

GAP_SECONDS = 1.0
SMALLEST_GAP = 1e-4


class Pool:
    """N frames, of which `count` are to be taken."""

    def __init__(
        self,
        uncertainty: Tensor,
        moments: Tensor,
        labelled_moments: Tensor,
        count: int,
        descriptions: Sequence[Any] = (),
        labelled_descriptions: Sequence[Any] = (),
        gap: float = GAP_SECONDS,
    ) -> None:
        """A moment is a row of a clip's number and a time in seconds."""
        self.uncertainty, self.count = uncertainty, min(count, len(uncertainty))
        self.descriptions, self.labelled_descriptions = descriptions, labelled_descriptions
        self.taken: list[int] = []
        self.gap = gap  # is halved whenever no frame is far enough from those taken or labelled
        # On one time line, with the clips far apart.
        span = 4 * gap + torch.cat([moments, labelled_moments])[:, 1].max()
        self._times, labelled = (m[:, 0] * span + m[:, 1] for m in (moments, labelled_moments))
        fences = torch.cat([labelled, torch.tensor([-torch.inf, torch.inf])]).sort().values
        after = torch.searchsorted(fences, self._times)
        self._room = torch.minimum(fences[after] - self._times, self._times - fences[after - 1])

    @property
    def full(self) -> bool:
        return len(self.taken) >= self.count

    def take_best(self, merit: Tensor) -> int:
        """Take the frame of highest (N,) `merit` that keeps the gap; of equals, the first."""
        while not (free := self._room >= self.gap * (1 - 1e-6)).any():
            self.gap = self.gap / 2 if self.gap > SMALLEST_GAP else 0.0
        best = int(merit.double().nan_to_num().masked_fill(~free, -torch.inf).argmax())
        self._room = torch.minimum(self._room, (self._times - self._times[best]).abs())
        self._room[best] = -1.0
        self.taken.append(best)
        return best

    def fill(self, merit: Tensor) -> None:
        while not self.full:
            self.take_best(merit)

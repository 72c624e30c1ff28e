"""Boxes in the training clips: labels, detections, and what a strategy makes of them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from strategies.scores import Scores

NEW = -1  # the `box_id` of a box that comes from no label
BOXES_AT_ONCE = 2**13  # in a flock, each is compared with hundreds


@dataclass(frozen=True)
class Boxes:
    """N boxes. Index it with a mask to keep some, and join two with `+`."""

    corners: Tensor  # (N, 4) in source pixels
    clip: Tensor
    frame: Tensor
    classes: Tensor
    score: Tensor  # 1 for a label
    track: Tensor  # the same for one object's boxes in following frames
    box_id: Tensor  # of the label that it is or stands for, whose weight it trains with
    ignored: Tensor  # a region that is neither object nor background
    labelled: Tensor  # whether its frame has labels, or is labelled as empty

    @classmethod
    def of_labels(cls, scores: Scores, track: Tensor) -> "Boxes":
        own, ones = scores.copy(), torch.ones(len(scores))
        return cls(
            own.boxes, own.clip, own.frame, own.classes, ones, track, own.box_id, ones < 0, ones > 0
        )

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, kept: Tensor | slice) -> "Boxes":
        return Boxes(*(column[kept] for column in vars(self).values()))

    def __add__(self, other: "Boxes") -> "Boxes":
        return Boxes(*map(torch.cat, zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def moments(self) -> Tensor:
        """One number for clip and frame."""
        return self.clip * 2**32 + self.frame

    @property
    def centres(self) -> Tensor:
        return (self.corners[:, :2] + self.corners[:, 2:]) / 2

    @property
    def sizes(self) -> Tensor:
        return (self.corners[:, 2:] - self.corners[:, :2]).clamp(min=1e-3)

    def moved(self, centres: Tensor, sizes: Tensor) -> "Boxes":
        return replace(self, corners=torch.cat([centres - sizes / 2, centres + sizes / 2], 1))

    def ignoring(self, which: Tensor | bool = True) -> "Boxes":
        return replace(self, ignored=self.ignored | which)

    def track_sum(self, values: Tensor) -> Tensor:
        """Return for each box the sum of the (N,) `values` over its track."""
        tracks = self.track.unique(return_inverse=True)[1]
        return torch.bincount(tracks, values.double())[tracks].float()

    def track_mean(self, values: Tensor) -> Tensor:
        return self.track_sum(values) / self.track_sum(torch.ones(len(self)))

    def smoothed(self, values: Tensor, reach: int) -> Tensor:
        """Average (N, any) `values` over up to `reach` earlier and later boxes of each track."""
        order = (self.track * 2**32 + self.frame).argsort(stable=True)
        tracks, places = self.track[order], torch.arange(len(self))
        first = torch.searchsorted(tracks, tracks).maximum(places - reach)
        end = torch.searchsorted(tracks, tracks, right=True).minimum(places + reach + 1)
        sums = torch.nn.functional.pad(values[order].double().cumsum(0), (0, 0, 1, 0))
        return ((sums[end] - sums[first]) / (end - first)[:, None]).float()[order.argsort()]

    def score_in(self, others: "Boxes", reach: float) -> Tensor:
        """Return the best score among the `others` in each box's frame that are within `reach`.

        That is measured between centres, in the larger box's longer side. It is 0 if none is.
        """
        moments, order = others.moments.sort(stable=True)
        best, centres, sides = torch.zeros(len(self)), others.centres, others.sizes.amax(1)
        for part in torch.arange(len(self)).split(BOXES_AT_ONCE):
            some = self[part]
            first, end = (
                torch.searchsorted(moments, some.moments, right=end) for end in (False, True)
            )
            own = torch.repeat_interleave(end - first)
            other = order[first[own] + torch.arange(len(own)) - torch.searchsorted(own, own)]
            apart = (some.centres[own] - centres[other]).norm(dim=1)
            near = apart <= reach * some.sizes.amax(1)[own].maximum(sides[other])
            best.scatter_reduce_(0, part[own], others.score[other] * near, "amax")
        return best

"""`cpl-repair`: each of two peers trains on the labels as the other has repaired them."""

from dataclasses import dataclass, replace
from typing import Annotated

import torch
from annotated_types import Interval
from torch import Tensor

from strategies.boxes import Boxes
from strategies.exchanges import Swap
from strategies.registry import Share, register
from strategies.relabelling import Findings
from strategies.scores import Scores
from strategies.strategy import Strategy

SEEN = 0.2  # of the usual score: below it, a peer's box says nothing about the label
SAME_PLACE, SAME_OBJECT = 0.5, 1.0  # in box sides: for two detections, and for a loose label
SIZE_REACH = 3  # boxes of a track, on each side, over which a size is averaged
LEAST_SIGHTINGS = 4
LEAST_PRECISION = 0.5
SIZE_SHARE = 0.5
LOOSE = 0.2  # of a label's width or height: about twice the scatter of careful ones


@dataclass(frozen=True)
class Repair:
    move: bool
    drop: bool
    add: bool
    doubt: float
    trust0: float
    trust1: float

    def __call__(self, findings: Findings) -> list[Boxes]:
        return [self._taught_by(peer, findings) for peer in (1, 0)]

    def _taught_by(self, teacher: int, findings: Findings) -> Boxes:
        labels, scores = findings.labels, findings.scores[teacher]
        if len(labels) and self.move:
            labels = moved(labels, scores)
        if len(labels) and self.drop:
            belief = torch.maximum(*(relative(each.predicted_score) for each in findings.scores))
            labels = labels.ignoring(labels.track_mean(belief) < self.doubt)
        if not self.add:
            return labels
        trust = self.trust0 + (self.trust1 - self.trust0) * findings.progress
        own, other = findings.detections[teacher], findings.detections[1 - teacher]
        return labels + found(own, other, labels + findings.regions, trust)


def relative(scores: Tensor) -> Tensor:
    """Poor labels lower all of a model's scores, so thresholds are shares of its usual good one."""
    return scores / scores.sort().values[int(0.9 * len(scores))].clamp(min=1e-6)


def moved(labels: Boxes, scores: Scores) -> Boxes:
    """Move the labels that lie clearly beside the object that the peer sees.

    The others stay as they are: they know more than the peer, above all of the size.
    """
    predicted = replace(labels, corners=scores.predicted)
    beside = ((predicted.centres - labels.centres).abs() / labels.sizes).amax(1) > LOOSE
    loose = (beside & (relative(scores.predicted_score) > SEEN))[:, None]
    sizes = labels.sizes.log().lerp(predicted.sizes.log(), SIZE_SHARE * loose)
    repaired = labels.moved(predicted.centres, labels.smoothed(sizes, SIZE_REACH).exp())
    return replace(labels, corners=repaired.corners.where(loose, labels.corners))


def found(own: Boxes, other: Boxes, labels: Boxes, trust: float) -> Boxes:
    """Return the objects among `own` detections that have no label, and the regions in doubt."""
    if not len(own):
        return own
    agreed = own.score.minimum(own.score_in(other, SAME_PLACE))
    known = own.score_in(labels, SAME_OBJECT) > 0
    sightings, confirmed = own.track_sum(torch.ones(len(own))), own.track_sum(known)
    contradicted = own.track_sum(own.labelled & ~known)
    belief = own.track_mean(agreed)
    # A track that a label vouches for needs half the score.
    needed = torch.where(confirmed > 0, trust / 2, trust)
    sure = (sightings >= LEAST_SIGHTINGS) & (relative(belief) >= needed)
    judged = sure & own.labelled
    reliable = (known & judged).sum() >= LEAST_PRECISION * judged.sum()
    # What stays in one place and has no label where others have is a mast tip or the like.
    scenery = (confirmed == 0) & (contradicted > 0) & ~_travels(own)
    added = sure & ~scenery & ((confirmed > 0) | reliable) & (agreed > 0) & ~known
    # A frame without labels is taught only where it has an object, and then nothing in it that
    # may be another counts as background.
    in_doubt = ~known & ~added & ~scenery & ~own.labelled & (relative(agreed) >= trust)
    in_doubt &= own.score_in(own[added], float("inf")) > 0
    own = replace(own, score=belief.minimum(agreed)).moved(
        own.centres, own.smoothed(own.sizes, SIZE_REACH)
    )
    return own.ignoring(in_doubt)[added | in_doubt]


def _travels(boxes: Boxes) -> Tensor:
    middles = torch.stack([boxes.track_mean(axis) for axis in boxes.centres.T], 1)
    return boxes.track_mean((boxes.centres - middles).norm(dim=1) / boxes.sizes.amax(1)) > 0.5


@register("cpl-repair")
def cpl_repair(
    move: bool = True,
    drop: bool = True,
    add: bool = True,
    doubt: Share = 0.1,
    trust0: Share = 0.8,
    trust1: Share = 0.5,
    rounds: Annotated[int, Interval(ge=1, le=100)] = 2,
) -> Strategy:
    """Two models repair each other's labels: they move, drop and add boxes."""
    repair = Repair(move, drop, add, doubt, trust0, trust1)
    return Strategy(exchange=Swap(), relabel=repair, rounds=rounds)

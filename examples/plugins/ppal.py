"""PPAL (Yang, Huang and Crowley, CVPR 2024) as a plug-in: uncertain frames, then varied ones.

Use it with `plugins: [ppal.py]` and `pick: ppal`.
"""

import math
from typing import Annotated

import torch
from annotated_types import Ge
from torch import Tensor
from torch.nn.functional import normalize

from strategies import Evidence, Found, Pick, Pool, register_pick

MIN_SCORE = 0.05
FARTHEST = 2.0  # of cosine distances
MAX_ROUNDS = 100


@register_pick("ppal")
def ppal(shortlist: Annotated[int, Ge(1)] = 4) -> Pick:
    """Entropy of the detections, weighted to hard classes; then k-medoids on their features."""

    def choose(pool: Pool) -> None:
        order = pool.uncertainty.argsort(descending=True, stable=True)[: shortlist * pool.count]
        chosen = medoids(distances([pool.descriptions[n] for n in order]), pool.count)
        merit = pool.uncertainty.clone()
        merit[order[chosen]] += 1 + merit.max()  # where the gap rules one out, the next best
        pool.fill(merit)

    return Pick(uncertainty, detections, choose)


def detections(seen: Evidence) -> list[Found]:
    return [Found(*(part[f.scores > MIN_SCORE] for part in f)) for f in seen.detections]


def class_weights(seen: Evidence) -> Tensor:
    """A box's quality is p^0.6 · IoU^0.4, for which the scoring pass has p and 1 − loss."""
    scores, classes = seen.score_labelled()
    quality = torch.zeros(seen.logits.shape[-1]).scatter_reduce(
        0,
        classes,
        scores.confidence**0.6 * (1 - scores.loss).relu() ** 0.4,
        "mean",
        include_self=False,
    )
    return 1 + 0.06 * torch.log1p(math.expm1(1 / 0.3) * (1 - quality))


def uncertainty(seen: Evidence) -> Tensor:
    weights, entropy = class_weights(seen), torch.special.entr
    return torch.stack(
        [
            (weights[f.classes] * (entropy(f.scores) + entropy(1 - f.scores))).sum()
            for f in detections(seen)
        ]
    )


def distances(frames: list[Found]) -> Tensor:
    """Return, for each two frames, how far each one's detections are from the other's."""
    scores, classes, features = (torch.cat(parts) for parts in zip(*frames, strict=True))
    counts = torch.tensor([len(frame.scores) for frame in frames])
    owners, features = torch.arange(len(frames)).repeat_interleave(counts), normalize(features)
    one_way = torch.full((len(frames), len(frames)), FARTHEST)
    for number in counts.nonzero().flatten().tolist():
        own = owners == number
        apart = (1 - features[own] @ features.T).where(classes[own, None] == classes, FARTHEST)
        nearest = torch.full((len(apart), len(frames)), FARTHEST)
        nearest.scatter_reduce_(1, owners.expand_as(apart), apart, "amin")
        one_way[number] = scores[own] @ nearest / scores[own].sum()
    one_way[(counts == 0)[:, None] & (counts == 0)] = 0.0
    return ((one_way + one_way.T) / 2).fill_diagonal_(0.0)


def medoids(apart: Tensor, count: int) -> Tensor:
    centres = torch.zeros(1, dtype=torch.long)
    while len(centres) < count:
        farthest = apart[centres].amin(0).index_fill(0, centres, -1.0).argmax()
        centres = torch.cat([centres, farthest[None]])
    for _ in range(MAX_ROUNDS):
        cluster = apart[centres].argmin(0).index_copy(0, centres, torch.arange(count))
        members = cluster == torch.arange(count)[:, None]
        moved = (members.float() @ apart).where(members, torch.inf).argmin(1)
        if torch.equal(moved, centres):
            break
        centres = moved
    return centres

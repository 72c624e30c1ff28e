"""A detector's own box for each label: for the object that it sees there, or close by."""

import torch
from torch import Tensor

from fbod.media.boxes import centres, sizes
from fbod.models import Prediction

ANCHORS = 1024  # the highest in a view: no others could matter
LABEL_SPREAD, OBJECT_REACH = 0.5, 0.5  # in the label's sides
SHIFTS = 2


def own_boxes(prediction: Prediction, labels: Tensor, classes: Tensor) -> Tensor:
    """Return (5, B, M) for the (B, M, 4) `labels`: how each corner would move, and the score.

    Loose labels leave a broad peak, whose middle is more exact than its highest anchor.
    """
    boxes, scores = prediction.boxes.float().flatten(1, -2), prediction.logits.flatten(1)
    kinds = scores.shape[1] // boxes.shape[1]
    scores, places = scores.float().sigmoid().topk(min(ANCHORS, scores.shape[1]))
    boxes = boxes.take_along_dim(places[..., None] // kinds, 1)
    points, sides = centres(boxes)[:, None], sizes(labels).amax(-1, keepdim=True).clamp(min=4)

    def apart(middles: Tensor) -> Tensor:
        return (points - middles[:, :, None]).norm(dim=-1) / sides

    distance = apart(centres(labels))
    scores = scores[:, None] * ((places % kinds)[:, None] == classes[..., None] % kinds)
    scores = scores * (distance <= 1)
    peak = (scores * torch.exp(-0.5 * (distance / LABEL_SPREAD) ** 2)).argmax(-1, keepdim=True)
    own = boxes.take_along_dim(peak, 1)
    for _ in range(SHIFTS):
        near = scores * (apart(centres(own)) <= OBJECT_REACH)
        total = near.square().sum(-1, keepdim=True)
        own = torch.where(total > 0, near.square() @ boxes / total, labels)
    return torch.cat([own - labels, near.amax(-1, keepdim=True)], -1).movedim(-1, 0)

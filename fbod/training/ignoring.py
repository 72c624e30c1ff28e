"""Keeping ignored boxes out of any model's loss, so that they are neither object nor background."""

import torch
from torch import Tensor

from fbod.media.boxes import centres
from fbod.models import Prediction, Targets

MARGIN = 4  # input pixels: a tiny box may hold no cell's centre
NO_OBJECT = -12.0  # a logit that costs nothing as background


def without_ignored(prediction: Prediction, targets: Targets) -> Prediction:
    """Silence the anchors whose own box is centred on an ignored box, and on no labelled one.

    A constant passes no gradient, and is never mined as a hard negative.
    """
    if targets.ignored is None:
        return prediction
    points, boxes = centres(prediction.boxes.detach()).flatten(1, -2), targets.boxes[:, :, None]
    inside = (points[:, None] >= boxes[..., :2] - MARGIN).all(-1)
    inside &= (points[:, None] <= boxes[..., 2:] + MARGIN).all(-1)
    silent = (inside & targets.ignored[..., None]).any(1)
    silent &= ~(inside & targets.valid[..., None]).any(1)

    def silenced(logits: Tensor, constant: Tensor | float = NO_OBJECT) -> Tensor:
        by_class = silent[..., None].expand(-1, -1, logits[0].numel() // silent.shape[1])
        return torch.where(by_class.reshape(logits.shape), constant, logits)

    twin, bag = prediction.twin_logits, prediction.bag_logits
    return prediction._replace(
        logits=silenced(prediction.logits),
        twin_logits=None if twin is None else silenced(twin),
        bag_logits=None if bag is None else silenced(bag, bag.detach()),
    )

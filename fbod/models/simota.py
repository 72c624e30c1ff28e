"""The paper's anchor assignment (SimOTA-OC), weighted loss and box scores."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from fbod.media.boxes import iou
from fbod.models.detector import Prediction, Targets
from fbod.models.geometry import Patches, box_scores, cell_centres, ciou, positive_loss

STRIDE = 2
OFFSET_SCALE = 80
NEGATIVE_GAIN, POSITIVE_GAIN = 10, 100
NEGATIVES_PER_POSITIVE = 2
NEGATIVES_WITHOUT_POSITIVES = 20


class Assignment(NamedTuple):
    patches: Patches
    positive: Tensor  # (B, cells)
    negative: Tensor  # (B, cells); an anchor that is neither is ignored
    owner: Tensor  # (B, cells) the slot of the box that a positive anchor predicts


def decode(logits: Tensor, offsets: Tensor) -> Prediction:
    """Turn (B, rows, columns) logits and (B, 4, rows, columns) offsets into a prediction."""
    anchors = cell_centres(logits, STRIDE).repeat(1, 1, 2)
    return Prediction(logits.float(), anchors + OFFSET_SCALE * offsets.float().movedim(1, -1))


@torch.no_grad()
def assign(prediction: Prediction, targets: Targets) -> Assignment:
    patches = Patches.under(targets, prediction.logits, STRIDE)
    quality = iou(patches.gather_boxes(prediction.boxes), targets.boxes[:, :, None]) * patches.mask
    wanted = quality.sum(-1, keepdim=True).nan_to_num().clamp(1, quality.shape[-1]).ceil().long()
    falling = pad(quality.sort(descending=True).values, (0, 1))
    claimed = quality > falling.gather(-1, wanted)
    won = claimed & (quality == patches.gather(patches.scatter(quality * claimed, "amax")))
    slots = torch.arange(won.shape[1], device=won.device)[:, None]
    return Assignment(
        patches,
        positive=patches.scatter(won, "sum") == 1,  # an exact tie is ignored
        negative=patches.scatter(patches.mask, "sum") == 0,
        owner=patches.scatter(won * slots, "amax").long(),
    )


def loss(prediction: Prediction, targets: Targets, weights: Tensor) -> Tensor:
    assignment = assign(prediction, targets)
    probability = prediction.logits.flatten(1).sigmoid()
    errors = (1 - probability).square() + 1 - _owner_ciou(prediction, targets, assignment)
    positives = (errors * weights.gather(1, assignment.owner) * assignment.positive).sum(1)
    count = assignment.positive.sum(1)  # anchors of zero weight count too

    taken = torch.where(count > 0, NEGATIVES_PER_POSITIVE * count, NEGATIVES_WITHOUT_POSITIVES)
    falling = (probability * assignment.negative).sort(descending=True).values
    rank = torch.arange(falling.shape[1], device=falling.device)
    negatives = (falling.square() * (rank < taken[:, None])).sum(1)

    balanced = (NEGATIVE_GAIN * negatives + POSITIVE_GAIN * positives) / count.clamp(min=1)
    return torch.where(count > 0, balanced, negatives).mean()


def score(prediction: Prediction, targets: Targets) -> tuple[Tensor, Tensor]:
    assignment = assign(prediction, targets)
    patches, probability = assignment.patches, prediction.logits.flatten(1).sigmoid()
    anchor_loss = torch.where(
        assignment.positive,
        positive_loss(probability, _owner_ciou(prediction, targets, assignment)),
        probability.square() / 2,
    )
    own = own_anchors(patches, targets)
    return box_scores(patches.gather(probability), patches.gather(anchor_loss), own)


def own_anchors(patches: Patches, targets: Targets) -> Tensor:
    """Mark the anchors in a box and in no other, or its candidates if it has none."""
    x1, y1, x2, y2 = targets.boxes[..., None, None, :].unbind(-1)
    inside = ((patches.x >= x1) & (patches.x <= x2)) & ((patches.y >= y1) & (patches.y <= y2))
    inside = inside.flatten(2) & patches.mask
    own = inside & (patches.gather(patches.scatter(inside, "sum")) == 1)
    return torch.where(own.any(-1, keepdim=True), own, patches.mask)


def _owner_ciou(prediction: Prediction, targets: Targets, assignment: Assignment) -> Tensor:
    owners = targets.boxes.gather(1, assignment.owner[..., None].expand(-1, -1, 4))
    return ciou(prediction.boxes.flatten(1, 2), owners)

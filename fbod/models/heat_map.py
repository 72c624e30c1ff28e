"""Detectors that mark the centres of objects on a heat map: their input, loss and scores."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from fbod.media.boxes import centres, iou, sizes
from fbod.models.detector import START_LOGIT, Detector, Prediction, Targets
from fbod.models.geometry import Patches, box_scores, cell_centres, ciou, positive_loss
from fbod.models.recipe import Recipe

MOTION_GAIN = 8
START_SIZE = 16  # pixels; a box that overlaps nothing gets no gradient from IoU
# The paper's thresholds expect clear objects to pass 0.8. Under a focal or an unweighted loss few
# do, so pacing by confidence admits almost nothing and the detector unlearns them all.
POSITIVE_GAIN, BOX_GAIN = 4, 8


class HeatMapDetector(Detector):
    """A subclass gives `stride` and `maps`. A box's own anchors are the cells at its centre."""

    stride: int
    recipe = Recipe(
        prior_epochs=3,
        epochs=6,
        batch_size=16,
        lr=1e-2,
        lr_schedule="cosine",
        optimizer="adamw",
        weight_decay=0.01,
        augmentation="upright",
        crop=64,
    )
    repeat_edges = True
    max_candidates = 300

    @cached_property
    def input_channels(self) -> int:
        return 4 + 2 * self.reach

    def maps(self, inputs: Tensor) -> Tensor:
        """Map (B, channels, H, W) to (B, 5, H / stride, W / stride): logit, shift and log size."""
        raise NotImplementedError

    def encode(self, windows: Tensor) -> Tensor:
        """Give the middle frame, and how each other frame's green differs from it."""
        # Green carries most of the brightness, and one plane is a third of the work.
        green = windows[:, :, 1]
        planes = torch.cat([windows[:, self.reach], green], dim=1).float()
        planes[:, 3:] -= planes[:, 1:2]
        planes[:, :3] /= MOTION_GAIN
        return planes.mul_(MOTION_GAIN / 255)

    def forward(self, inputs: Tensor) -> Prediction:
        return self.decode(self.maps(inputs.contiguous(memory_format=torch.channels_last)))

    def decode(self, maps: Tensor) -> Prediction:
        maps = maps.float().permute(0, 2, 3, 1)
        logits = maps[..., 0] + START_LOGIT
        centre = cell_centres(logits, self.stride) + self.stride * maps[..., 1:3]
        half = START_SIZE / 2 * maps[..., 3:].clamp(max=6).exp()
        return Prediction(logits, torch.cat([centre - half, centre + half], dim=-1))

    def loss(self, prediction: Prediction, targets: Targets, weights: Tensor) -> Tensor:
        """Cross-entropy whose negatives fade towards each centre, plus 1 − IoU."""
        patches, heat, positive = self._assign(prediction, targets)
        logits = prediction.logits.flatten(1)
        cold = (1 - patches.scatter(torch.maximum(heat, positive), "amax")).square().square()
        # The cells around a centre are that box's terms too: a box of weight 0 is not background.
        cold = cold * (1 - patches.scatter(patches.mask * (1 - weights[..., None]), "amax"))
        negatives = (cold * -logsigmoid(-logits)).sum()

        overlap = iou(patches.gather_boxes(prediction.boxes), targets.boxes[:, :, None])
        errors = POSITIVE_GAIN * -logsigmoid(patches.gather(logits)) + BOX_GAIN * (1 - overlap)
        positives = (errors * positive * weights[..., None]).sum()
        return (positives + negatives) / positive.sum().clamp(min=1)

    def score(self, prediction: Prediction, targets: Targets) -> tuple[Tensor, Tensor]:
        patches, _, positive = self._assign(prediction, targets)
        probability = patches.gather(prediction.logits.flatten(1)).sigmoid()
        overlap = ciou(patches.gather_boxes(prediction.boxes), targets.boxes[:, :, None])
        return box_scores(probability, positive_loss(probability, overlap), positive)

    def detection_scores(self, prediction: Prediction) -> Tensor:
        scores = prediction.logits.sigmoid()
        # Ten times faster on a CPU than `max_pool2d`, which also works out where each peak lies.
        near = pad(scores, (1, 1, 1, 1))
        near = near[..., :-2].maximum(near[..., 1:-1]).maximum(near[..., 2:])
        return scores * (scores == near[:, :-2].maximum(near[:, 1:-1]).maximum(near[:, 2:]))

    def _assign(self, prediction: Prediction, targets: Targets) -> tuple[Patches, Tensor, Tensor]:
        """Return each box's cells, their (B, M, K) heat, and which of them are positive."""
        patches = Patches.under(targets, prediction.logits, self.stride)
        boxes = targets.boxes[:, :, None, None]
        centre, spread = centres(boxes), (sizes(boxes) / 6).clamp(min=1e-3)
        dx, dy = patches.x - centre[..., 0], patches.y - centre[..., 1]
        heat = (-0.5 * (dx / spread[..., 0]).square()).exp() * (
            -0.5 * (dy / spread[..., 1]).square()
        ).exp()
        # The cell that holds the centre is positive however small the box.
        holds_centre = (dx.abs() <= self.stride / 2) & (dy.abs() <= self.stride / 2)
        positive = ((heat > 0.5) | holds_centre).flatten(2) & patches.mask
        return patches, heat.flatten(2) * patches.mask, positive.float()

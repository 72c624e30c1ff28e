"""`retinanet`: for still images and several classes, with MI-AOD's heads when it needs them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import torch
from annotated_types import Gt, Interval
from torch import Tensor, nn

from fbod.media.boxes import centres
from fbod.models import anchors
from fbod.models.backbone import Backbone
from fbod.models.detector import START_LOGIT, Detector, Prediction, Targets
from fbod.models.geometry import box_scores, ciou, positive_loss
from fbod.models.recipe import Recipe
from fbod.models.registry import register_model

PUBLISHED_WIDTH, PUBLISHED_STD = 256, 0.01
TOP_SHARE = 0.11  # the authors' 10,000 anchors, of those in their frames


class Head(nn.Module):
    """Gives `outputs` numbers for each anchor of each level."""

    def __init__(self, width: int, depth: int, outputs: int, bias: float = 0.0) -> None:
        super().__init__()
        layers = [nn.Conv2d(width, width, 3, padding=1) for _ in range(depth)]
        self.tower = nn.Sequential(*(m for conv in layers for m in (conv, nn.ReLU(inplace=True))))
        self.out = nn.Conv2d(width, anchors.PER_CELL * outputs, 3, padding=1)
        for conv in (*layers, self.out):
            # A narrow head keeps the gain per layer that the published one has.
            nn.init.normal_(conv.weight, std=PUBLISHED_STD * (PUBLISHED_WIDTH / width) ** 0.5)
            conv.bias = nn.Parameter(
                conv.weight.new_full([conv.out_channels], bias if conv is self.out else 0.0)
            )
        self._outputs = outputs

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return (B, anchors, outputs), and the last hidden maps."""
        hidden = tuple(self.tower(level) for level in levels)
        maps = [self.out(x).movedim(1, -1).reshape(len(x), -1, self._outputs) for x in hidden]
        return torch.cat(maps, dim=1).float(), hidden


@register_model("retinanet")
class RetinaNet(Detector):
    """For still images and several classes, on a pretrained timm backbone."""

    recipe = Recipe(
        prior_epochs=6,
        epochs=26,
        batch_size=2,
        lr=1e-3,
        lr_schedule="step",
        optimizer="sgd",
        augmentation="flip",
    )
    reach, repeat_edges = 0, True
    max_candidates, nms_iou = 1000, 0.5
    many_classes = True
    max_gradient_norm = 10.0

    def __init__(
        self,
        backbone: str = "resnet50",
        weights: Literal["imagenet"] | Path | None = "imagenet",
        width: Annotated[int, Interval(ge=8, le=1024)] = PUBLISHED_WIDTH,
        depth: Annotated[int, Interval(ge=1, le=8)] = 4,
        anchor_size: Annotated[float, Gt(0)] = 32.0,
    ) -> None:
        from torchvision.ops import feature_pyramid_network as fpn  # a second to import

        super().__init__()
        self.backbone = Backbone(backbone, None if weights is None else str(weights))
        channels = self.backbone.channels
        self.pyramid = fpn.FeaturePyramidNetwork(channels, width, fpn.LastLevelP6P7(width, width))
        self.box_head = Head(width, depth, 4)
        self._width, self._depth = width, depth
        shapes = anchors.anchor_shapes(anchor_size / anchors.STRIDES[0])
        self.shapes = nn.Buffer(shapes, persistent=False)
        self.mean, self.std = (
            nn.Buffer(255 * torch.tensor(values)[:, None, None], persistent=False)
            for values in (self.backbone.mean, self.backbone.std)
        )

    def fit_heads(self, classes: int, classifiers: int) -> None:
        shape = self._width, self._depth, classes
        self.classifiers = nn.ModuleList(Head(*shape, START_LOGIT) for _ in range(classifiers))
        self.bag_head = Head(*shape) if classifiers > 1 and classes > 1 else None

    def classifier_modules(self) -> list[nn.Module]:
        return list(self.classifiers)

    def fetch(self) -> None:
        self.backbone.fetch()

    def pretrain(self) -> None:
        self.backbone.pretrain()

    def encode(self, windows: Tensor) -> Tensor:
        return (windows[:, 0] - self.mean) / self.std

    def forward(self, inputs: Tensor) -> Prediction:
        maps = self.backbone(inputs.contiguous(memory_format=torch.channels_last))
        levels = list(self.pyramid(dict(zip("345", maps, strict=True))).values())
        (logits, hidden), *twin = (classifier(levels) for classifier in self.classifiers)
        return Prediction(
            logits,
            anchors.decode(anchors.anchors_on(levels, self.shapes), self.box_head(levels)[0]),
            twin[0][0] if twin else None,
            self.bag_head(levels)[0] if self.bag_head and self.training else None,
            maps[-1],
            hidden,
        )

    def loss(self, prediction: Prediction, targets: Targets, weights: Tensor) -> Tensor:
        """Focal loss and L1 on the offsets, over the count of positive anchors."""
        from torchvision.ops import sigmoid_focal_loss

        grid = self._anchors(prediction)
        _, owner, positive, negative = anchors.assign(grid, targets)
        weight = positive * weights.gather(1, owner)
        kinds = torch.arange(prediction.logits.shape[-1], device=owner.device)
        wanted = (_classes(targets).gather(1, owner)[..., None] == kinds) & positive[..., None]
        focal = sigmoid_focal_loss(prediction.logits, wanted.float()).sum(-1)
        boxes = targets.boxes.take_along_dim(owner[..., None], dim=1)
        error = anchors.offset_error(grid, prediction.boxes, boxes)
        return (focal * (negative + weight) + error * weight).sum() / positive.sum().clamp(min=1)

    def score(self, prediction: Prediction, targets: Targets) -> tuple[Tensor, Tensor]:
        own = anchors.assign(self._anchors(prediction), targets).own
        by_class = prediction.logits.sigmoid().transpose(1, 2)
        probability = by_class.take_along_dim(_classes(targets)[..., None], dim=1)
        overlap = ciou(prediction.boxes[:, None], targets.boxes[:, :, None])
        return box_scores(probability, positive_loss(probability, overlap), own)

    def anchor_centres(self, prediction: Prediction, size: tuple[int, int]) -> Tensor:
        # A coarse level's last cell may be centred beyond the input.
        limit = self.shapes.new_tensor(size) - 0.5
        return centres(self._anchors(prediction)).minimum(limit)

    def top_anchors(self, anchors: int) -> int:
        return math.ceil(TOP_SHARE * anchors)

    def _anchors(self, prediction: Prediction) -> Tensor:
        return anchors.anchors_on(prediction.hidden, self.shapes)


def _classes(targets: Targets) -> Tensor:
    return torch.zeros_like(targets.valid).long() if targets.classes is None else targets.classes

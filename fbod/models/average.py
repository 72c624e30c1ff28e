"""Several peers as one detector."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fbod.models.detector import Detector, Prediction, Targets


class Average(Detector):
    """The mean of the peers' logits and boxes, anchor by anchor. It only detects."""

    def __init__(self, peers: Sequence[Detector]) -> None:
        super().__init__()
        self.peers, first = nn.ModuleList(peers), peers[0]
        self.reach, self.repeat_edges = first.reach, first.repeat_edges
        self.max_candidates, self.nms_iou = first.max_candidates, first.nms_iou
        self._encode, self._candidates = first.encode, first.candidates

    def encode(self, windows: Tensor) -> Tensor:
        return self._encode(windows)

    def forward(self, inputs: Tensor) -> Prediction:
        predictions = [peer(inputs) for peer in self.peers]
        logits = torch.stack([each.logits for each in predictions]).mean(0)
        boxes = torch.stack([each.boxes for each in predictions]).mean(0)
        return predictions[0]._replace(logits=logits, boxes=boxes)

    def candidates(self, prediction: Prediction) -> Tensor:
        return self._candidates(prediction)

    def loss(self, prediction: Prediction, targets: Targets, weights: Tensor) -> Tensor:
        raise TypeError("An average is not trained.")

    def score(self, prediction: Prediction, targets: Targets) -> tuple[Tensor, Tensor]:
        raise TypeError("An average is not trained.")

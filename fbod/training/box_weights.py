"""What each peer last made of each box, and the weight that it trains that box with."""

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from fbod.batching.frameset import FrameSet
from fbod.errors import TrainingDiverged
from strategies import Scores, Strategy


class BoxWeights:
    def __init__(self, strategy: Strategy, grades: Tensor) -> None:
        peers, boxes = strategy.exchange.peers, len(grades)
        self.strategy, self.grades = strategy, grades
        self.scores = torch.zeros(peers, 2, boxes)  # confidence and loss
        self.weights = torch.ones(peers, boxes)
        self.thresholds = torch.zeros(boxes, dtype=torch.float64)

    def weigh(
        self, box_ids: Tensor | slice, scores: Tensor, progress: float, seeds: list[int]
    ) -> None:
        """Enter the (peers, 2, boxes) `scores` of `box_ids`, and the weights they lead to."""
        if not scores.isfinite().all():
            raise TrainingDiverged("The detector's scores are no longer finite. Lower training.lr.")
        views = [Scores(confidence, loss, self.grades[box_ids]) for confidence, loss in scores]
        self.scores[:, :, box_ids] = scores
        self.weights[:, box_ids], self.thresholds[box_ids] = self.strategy.weigh(
            views, progress, seeds
        )

    def weights_of(self, peer: int, box_ids: Tensor) -> Tensor:
        """A first labelled set may hold no box at all, and then every slot is padding."""
        return self.weights[peer][box_ids] if len(self.grades) else torch.zeros(box_ids.shape)

    def summary(self) -> dict[str, float]:
        columns = {
            "threshold": self.thresholds,
            "admitted": (self.weights > 0).double(),
            "weight": self.weights,
            "confidence": self.scores[:, 0],
        }
        return {name: values.mean().nan_to_num().item() for name, values in columns.items()}

    def tensors(self) -> dict[str, Tensor]:
        return {"scores": self.scores, "weights": self.weights, "thresholds": self.thresholds}

    def table(self, frames: FrameSet, epoch: int) -> pa.Table:
        """Return a row per peer and box, with corners in source pixels."""
        peers, boxes = self.weights.shape
        names = pa.array(frames.clip_names)
        clips = np.tile(frames.window_clips[frames.box_windows], peers).astype(np.int32)
        corners = np.tile(frames.labels["corners"].T, peers)
        confidence, loss = self.scores.transpose(0, 1).flatten(1).numpy().copy()
        return pa.table(
            {
                "epoch": np.full(peers * boxes, epoch, np.int32),
                "peer": np.arange(peers, dtype=np.int8).repeat(boxes),
                "box_id": np.tile(frames.box_numbers.astype(np.int32), peers),
                "clip": pa.DictionaryArray.from_arrays(clips, names),
                "frame": np.tile(frames.labels["frame"], peers),
                **dict(zip(("x1", "y1", "x2", "y2"), corners, strict=True)),
                "grade": np.tile(self.grades.numpy().astype(np.int8), peers),
                "confidence": confidence,
                "loss": loss,
                "threshold": np.tile(self.thresholds.numpy(), peers),
                "weight": self.weights.numpy().flatten(),
            }
        )

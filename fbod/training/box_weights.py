"""What each peer last made of each box, and the weight that it trains that box with."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from fbod.batching.frameset import FrameSet
from fbod.errors import TrainingDiverged
from strategies import Scores, Strategy

Locate = Callable[[], Tensor]  # as `locate_boxes`


class BoxWeights:
    def __init__(self, strategy: Strategy, frames: FrameSet, grades: Tensor) -> None:
        peers, boxes = strategy.exchange.peers, len(grades)
        self.strategy, self.frames, self.grades = strategy, frames, grades
        self.scores = torch.zeros(peers, 2, boxes)  # confidence and loss
        self.weights = torch.ones(peers, boxes)
        self.thresholds = torch.zeros(boxes, dtype=torch.float64)
        self.history = torch.zeros(peers, 0, boxes)
        self._facts = {
            "grade": grades,
            "box_id": torch.as_tensor(frames.box_numbers),
            "boxes": torch.as_tensor(frames.labels["corners"].copy()),
            "classes": torch.as_tensor(frames.labels["class"].astype(int)),
            "clip": torch.as_tensor(frames.window_clips[frames.box_windows]),
            "frame": torch.as_tensor(frames.labels["frame"].astype(int)),
        }

    def views(self, box_ids: Tensor | slice, scores: Tensor, locate: Locate) -> list[Scores]:
        """Return what each peer knows of `box_ids`, given their (peers, 2, boxes) `scores`."""
        if not scores.isfinite().all():
            raise TrainingDiverged("The detector's scores are no longer finite. Lower training.lr.")
        facts = {name: values[box_ids] for name, values in self._facts.items()}
        return [
            Scores(
                confidence,
                loss,
                peer=torch.full(confidence.shape, peer),
                history=self.history[peer][:, box_ids],
                locate=partial(lambda peer: locate()[peer][box_ids], peer),
                **facts,
            )
            for peer, (confidence, loss) in enumerate(scores)
        ]

    def weigh(
        self,
        box_ids: Tensor | slice,
        scores: Tensor,
        progress: float,
        seeds: list[int],
        locate: Locate,
    ) -> None:
        """Enter the `scores` of `box_ids`, and the weights they lead to."""
        views = self.views(box_ids, scores, locate)
        self.scores[:, :, box_ids] = scores
        self.weights[:, box_ids], self.thresholds[box_ids] = self.strategy.weigh(
            views, progress, seeds
        )

    def end_epoch(self) -> None:
        self.history = torch.cat([self.history, self.scores[:, :1]], 1)

    def weights_of(self, peer: int, box_ids: Tensor) -> Tensor:
        """A box that comes from no label has full weight."""
        if not len(self.grades):
            return torch.ones(box_ids.shape)
        return self.weights[peer][box_ids].where(box_ids >= 0, 1.0)

    def summary(self) -> dict[str, float]:
        columns = {
            "threshold": self.thresholds,
            "admitted": (self.weights > 0).double(),
            "weight": self.weights,
            "confidence": self.scores[:, 0],
        }
        return {name: values.mean().nan_to_num().item() for name, values in columns.items()}

    def tensors(self) -> dict[str, Tensor]:
        return {
            name: getattr(self, name) for name in ("scores", "weights", "thresholds", "history")
        }

    def table(self, epoch: int) -> pa.Table:
        """Return a row per peer and box, with corners in source pixels."""
        frames, (peers, boxes) = self.frames, self.weights.shape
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

"""What a strategy that changes the labels is shown, and what it must give back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from strategies.boxes import NEW, Boxes
from strategies.errors import StrategyError
from strategies.scores import Scores


@dataclass(frozen=True)
class Findings:
    labels: Boxes  # as the user gave them, in the order of `scores`, and linked into tracks
    regions: Boxes  # that the user's labels ignore. They stay ignored, whatever is given back.
    scores: Sequence[Scores]  # by peer
    progress: float
    detect: Callable[[], Sequence[Boxes]]

    @property
    def detections(self) -> Sequence[Boxes]:
        """Each peer's, linked into tracks, in frames with labels and without.

        The first use runs every peer over a sample of the training clips.
        """
        return self.detect()


Relabel = Callable[[Findings], Boxes | Sequence[Boxes]]  # one for all peers, or one for each


def checked_boxes(given: Any, findings: Findings) -> list[Boxes]:
    """Return what a `relabel` gave, by peer."""
    peers = len(findings.scores)
    by_peer = list(given) if isinstance(given, list | tuple) else [given] * peers
    if len(by_peer) != peers or not all(isinstance(boxes, Boxes) for boxes in by_peer):
        raise StrategyError(f"its relabel must give Boxes, or a list of {peers}: one for each peer")
    for boxes in by_peer:
        for name, column in vars(boxes).items():
            shape = (len(boxes), 4) if name == "corners" else (len(boxes),)
            if not isinstance(column, Tensor) or column.shape != shape:
                raise StrategyError(f"its relabel gave `{name}` that are no tensor of {shape}")
        if (
            not boxes.corners.isfinite().all()
            or (boxes.corners[:, 2:] < boxes.corners[:, :2]).any()
        ):
            raise StrategyError("its relabel gave corners that are not finite, or are inverted")
        if not all(
            map({NEW, *findings.labels.box_id.tolist()}.__contains__, boxes.box_id.tolist())
        ):
            raise StrategyError("its relabel gave a box_id that no label has")
    return by_peer

"""How unsure a trained model is of frames that stream past."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from fbod.active.evidence import evidence_of
from fbod.inference.windows import FrameWindow, in_batches, stacked
from fbod.runtime.threads import parallel_map
from fbod.trained.model import TrainedModel
from strategies import Pick
from strategies.registry import PICKS


class Uncertainty:
    """The discrepancy of its twin heads, else that of its peers, else entropy."""

    def __init__(self, model: TrainedModel) -> None:
        self.model = model
        name = "discrepancy" if model.classifiers > 1 else "peers" if model.peers[1:] else "entropy"
        self._pick: Pick = PICKS[name].call(model.discrepancy)
        others = [peer for peer in range(len(model.peers)) if peer != model.detecting_peer]
        self._peers = [
            model.runner(peer=p) for p in [model.detecting_peer, *others][: self._pick.peers]
        ]
        self._batch_size = self._peers[0].batch_size(model.size)
        between = {"discrepancy": "its twin heads", "peers": "its peers"}.get(name)
        kind = model.discrepancy["pick_discrepancy"]
        self.measure = f"the {kind} discrepancy of {between}" if between else "entropy"

    def of(self, windows: Iterable[FrameWindow]) -> Iterator[tuple[FrameWindow, float]]:
        batches = in_batches(windows, self._batch_size)
        return parallel_map(self._of_batch, batches, self._peers[0].device)

    @torch.no_grad()
    def _of_batch(self, batch: list[FrameWindow]) -> list[tuple[FrameWindow, float]]:
        windows = stacked(batch, self._peers[0].device)
        pictures = np.array([window.fit.picture for window in batch])
        values, _ = self._pick.assess(evidence_of(self._peers, windows, pictures))
        return list(zip(batch, values.tolist(), strict=True))

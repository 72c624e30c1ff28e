"""A detector on its device, in evaluation mode: box scores and candidate detections."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fbod.batching.batches import Batch
from fbod.errors import first_line
from fbod.inference.calibration import Calibration
from fbod.inference.locating import own_boxes
from fbod.inference.nms import LEAST_NAMED, MIN_SCORE
from fbod.models import Detector, Prediction, Targets
from fbod.models.namer import Namer
from fbod.runtime.device import has_bfloat16
from fbod.runtime.executors import make_executor

Weights = dict[str, Tensor]

# Input pixels per batch: a GPU wants plenty, and a CPU what fits in its cache.
BATCH_PIXELS = {"cuda": 2**22, "cpu": 2**18}
NAMED_AT_ONCE = 32


class Runner:
    """Results may still be on their way: read them after `executor.wait()`."""

    def __init__(
        self, detector: Detector, device: torch.device, compile: bool = False, capture: bool = True
    ) -> None:
        self.device, self.executor = device, make_executor(device, capture)
        self.detector = detector.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._compile, self._bfloat16 = compile and device.type == "cuda", has_bfloat16(device)
        self._predict = self._compiled(self._predict_windows)
        self._box_scores = self._compiled(self._score_prediction)
        self.namer: Namer | None = None  # for a one-class detector among several classes
        self.calibration: Calibration | None = None
        self.exported: Callable[[Tensor], Tensor] | None = None  # a faster way to the candidates

    @property
    def least_score(self) -> float:
        """Of the detections that are evaluated."""
        least = LEAST_NAMED if self.namer else MIN_SCORE
        return self.calibration.of(least) if self.calibration else least

    def batch_size(self, view_size: tuple[int, int]) -> int:
        return max(1, BATCH_PIXELS[self.device.type] // (view_size[0] * view_size[1]))

    def weights(self) -> Weights:
        return self._saved(self.detector.state_dict())

    def load(self, weights: Mapping[str, Tensor]) -> None:
        with self.executor.entered():
            self.detector.load_state_dict(weights)  # in place, so captured graphs stay valid

    def evaluating(self) -> "Runner":
        """Switch modes now: threads that each did so could catch one another half way."""
        self._set_training(False)
        return self

    def score(self, batch: Batch) -> Tensor:
        """Return (2, B, M): each box's confidence and loss."""
        return self.executor.call(self._score, *batch)

    def locate(self, batch: Batch) -> Tensor:
        """Return `own_boxes` for the batch's labels."""
        return own_boxes(self.predict(batch.windows), batch.boxes, batch.classes)

    def candidates(self, windows: Tensor) -> Tensor:
        """Return `Detector.candidates` for (B, frames, 3, H, W) `windows`."""
        return self.executor.call(self._candidates, windows)

    def votes(self, window: Tensor, boxes: np.ndarray) -> np.ndarray:
        """Return the namer's (K, classes) votes on K boxes in one window, in input pixels."""
        assert self.namer
        window, corners = window.to(self.device), torch.tensor(boxes.copy()).to(self.device)
        parts = [self.namer(window, part) for part in corners.float().split(NAMED_AT_ONCE)]
        return torch.cat(parts).cpu().numpy()

    @torch.no_grad()
    def predict(self, windows: Tensor) -> Prediction:
        """Return all that the network gives, at once: outside the executor and any graph."""
        self.executor.wait()
        self._set_training(False)
        return self._predict(windows)

    @torch.no_grad()
    def _score(self, windows: Tensor, _: Tensor, *targets: Any) -> Tensor:
        self._set_training(False)
        return self._box_scores(self._predict(windows), Targets(*targets))

    @torch.no_grad()
    def _candidates(self, windows: Tensor) -> Tensor:
        self._set_training(False)
        if self.exported:
            candidates = self.exported(windows)
        else:
            candidates = self.detector.candidates(self._predict(windows))
        return self.calibration.in_candidates(candidates) if self.calibration else candidates

    def _predict_windows(self, windows: Tensor) -> Prediction:
        return self._predict_inputs(self.detector.encode(windows))

    def _predict_inputs(self, inputs: Tensor) -> Prediction:
        # Cached casts would outlive a capture and go stale.
        with torch.autocast(
            inputs.device.type, torch.bfloat16, self._bfloat16, cache_enabled=False
        ):
            return self.detector(inputs)

    def _score_prediction(self, prediction: Prediction, targets: Targets) -> Tensor:
        return torch.stack(self.detector.score(prediction, targets))

    def _set_training(self, training: bool) -> None:
        if self.detector.training != training:
            self.detector.train(training)

    def _compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return compiled_if_possible(function) if self._compile else function

    def _saved(self, tensors: Mapping[str, Tensor]) -> Weights:
        self.executor.wait()
        return {
            name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
            for name, tensor in tensors.items()
        }


def compiled_if_possible(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiling happens in the first call, and fails on a machine with no C compiler."""
    from torch._functorch import config

    chosen = torch.compile(function, dynamic=False)

    def call(*arguments: Any) -> Any:
        nonlocal chosen
        try:
            # Else the backward pass would be compiled later, where it cannot fall back.
            with config.patch(force_non_lazy_backward_lowering=True):
                return chosen(*arguments)
        except Exception as error:  # one that is not the compiler's comes again below
            logging.getLogger("fbod").warning(
                "torch.compile failed, so training goes on without it: %s", first_line(error)
            )
            chosen = function
            return function(*arguments)

    return call


def in_full_batches(items: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yield parts of one length, so that one graph serves all, and how many of each are new."""
    size = min(size, len(items)) or 1
    for first in range(0, len(items), size):
        part = items[first : first + size]
        yield np.resize(part, size), len(part)


def collect(peers: Sequence[Runner], results: list[Tensor]) -> Tensor:
    """Wait for one result from each peer, and stack them on the host."""
    for peer in peers:
        peer.executor.wait()
    return torch.stack(results).cpu()

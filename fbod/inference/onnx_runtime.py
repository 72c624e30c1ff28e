"""Searching with onnxruntime, which on a CPU takes half of PyTorch's time for a few crops."""

import io
import os
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fbod.models import Detector
from fbod.runtime.threads import MAX_WORKERS

TRACED_ON, CHECKED_ON = (2, 96, 112), (3, 80, 80)  # crops, their height and their width


class Search(nn.Module):
    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, windows: Tensor) -> Tensor:
        return self.detector.candidates(self.detector(self.detector.encode(windows)))


def session_for(content: bytes, threads: int = 1) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


@torch.no_grad()
def in_onnxruntime(detector: Detector) -> Callable[[Tensor], Tensor] | None:
    """Return what gives the candidates of windows, or None if the network does not survive that."""
    search, content = Search(detector).eval(), io.BytesIO()
    traced_on, checked_on = (_noise(detector, *shape) for shape in (TRACED_ON, CHECKED_ON))

    def candidates(windows: Tensor) -> Tensor:
        return torch.as_tensor(session.run(None, {"windows": windows.numpy()})[0])

    try:
        with warnings.catch_warnings(action="ignore"):
            # By tracing, in half a second. The newer exporter takes over ten times as long.
            inputs: Any = {"input_names": ["windows"], "dynamic_axes": {"windows": [0, 3, 4]}}
            torch.onnx.export(search, (traced_on,), content, dynamo=False, **inputs)  # type: ignore[arg-type]
        session = session_for(content.getvalue(), max(1, torch.get_num_threads() // MAX_WORKERS))
        ours, theirs = (each(checked_on)[:, 0, :6] for each in (candidates, search))
        return candidates if ours.allclose(theirs, 1e-3, 1e-3) else None
    except Exception:  # a plug-in's network may do anything
        return None


def _noise(detector: Detector, crops: int, height: int, width: int) -> Tensor:
    shape = crops, 2 * detector.reach + 1, 3, height, width
    return torch.randint(256, shape, generator=torch.Generator().manual_seed(0), dtype=torch.uint8)

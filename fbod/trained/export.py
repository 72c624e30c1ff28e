"""A detector as an ONNX file, which is checked against PyTorch before it is handed over."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import nms

from fbod.evaluation.naming import MOST_NAMED
from fbod.inference.nms import MAX_DETECTIONS, survivors
from fbod.inference.onnx_runtime import session_for
from fbod.inference.runner import Runner
from fbod.media.letterbox import GREY, Letterbox
from fbod.storage.formats import FORMAT_VERSION
from fbod.storage.outputs import output, refuse_foreign
from fbod.synthetic.scenes import Scene
from fbod.trained.model import TrainedModel
from strategies.errors import InputError

OUTPUTS = ["detections", "scores", "boxes"]
SCORE_TOLERANCE, PIXEL_TOLERANCE = 1e-3, 0.1
TIED_SHARE = 0.1  # of the detections: rounding may settle a tie between neighbours the other way


def nms_by_class(candidates: Tensor, nms_iou: float, spacing: float) -> Tensor:
    """As an operator that ONNX has. Classes are moved `spacing` pixels apart."""
    return nms(candidates[:, :4] + candidates[:, 5:6] * spacing, candidates[:, 4], nms_iou)


class Deployed(nn.Module):
    """From one window of uint8 frames to its detections, and every anchor's scores and box."""

    def __init__(self, runner: Runner, size: tuple[int, int]) -> None:
        super().__init__()
        self.detector, self.namer, self._size = runner.detector, runner.namer, size
        self._calibration, self._least = runner.calibration, runner.least_score

    def forward(self, window: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        prediction = self.detector(self.detector.encode(window.float()))
        candidates = self.detector.candidates(prediction)[0, :, :6]
        scores = prediction.logits.sigmoid()
        if self._calibration:
            candidates, scores = (
                self._calibration.in_candidates(candidates),
                self._calibration(scores),
            )
        spacing = 8 * max(self._size)  # small enough for float32
        kept = candidates[nms_by_class(candidates, self.detector.nms_iou, spacing)]
        most = MOST_NAMED if self.namer else MAX_DETECTIONS
        kept = kept[(kept[:, 4] > self._least) & (torch.ones_like(kept[:, 4]).cumsum(0) <= most)]
        if self.namer:  # with one box more, since a network cannot take none
            boxes = torch.cat([kept[:, :4], torch.tensor([[0.0, 0, 8, 8]])])
            torch._check(boxes.shape[0] > 0)
            classes = self.namer(window[0], boxes).argmax(1, keepdim=True)[:-1]
            kept = torch.cat([kept[:, :5], classes.float()], 1)
        boxes = prediction.boxes.flatten(1, -2)
        return kept, scores.reshape(1, boxes.shape[1], -1), boxes


def export_onnx(model: TrainedModel, path: Path) -> tuple[float, float]:
    """Return how far onnxruntime's scores and corners are from PyTorch's, at most."""
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path}: the name must end in .onnx.")
    refuse_foreign(path)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    runner = model.runner(torch.device("cpu"))
    deployed = Deployed(runner, model.size).eval()
    traced_on, checked_on = (_made_up_window(model, seed) for seed in range(2))
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        expected = [each.numpy() for each in deployed(checked_on)]
        try:
            program = torch.onnx.export(
                deployed, (traced_on,), input_names=["window"], output_names=OUTPUTS, verbose=False
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).partition("\n")[0]
            raise InputError(f"{model.model.name} cannot be exported: {cause}") from error
    assert program is not None
    program.model.metadata_props.update(_metadata(model))
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    content = program.model_proto.SerializeToString()
    detections, scores, boxes = session_for(content).run(OUTPUTS, {"window": checked_on.numpy()})
    seen = np.abs(expected[2]) < 2 * max(model.size)  # an idle anchor's box may be anything
    errors = np.abs(scores - expected[1]).max(), np.abs(boxes - expected[2])[seen].max()
    if not (errors[0] < SCORE_TOLERANCE and errors[1] < PIXEL_TOLERANCE):
        raise InputError(
            f"{path}: not written. In onnxruntime the scores are off by {errors[0]:.2g} "
            f"and the corners by {errors[1]:.2g} pixels."
        )
    candidates, least = runner.candidates(checked_on), runner.least_score
    detected = candidates[survivors(candidates, runner.detector.nms_iou, least)][:, :6].numpy()
    if runner.namer and len(detected := detected[:MOST_NAMED]):
        detected[:, 5] = runner.votes(checked_on[0], detected[:, :4]).argmax(1)
    lacking = _unmatched(detections, detected, least), _unmatched(detected, detections, least)
    if max(lacking) > TIED_SHARE:
        raise InputError(f"{path}: not written. In onnxruntime its detections are not detect's.")
    with output(path) as draft:
        draft.write_bytes(content)
    return float(errors[0]), float(errors[1])


def _unmatched(detections: np.ndarray, others: np.ndarray, least: float) -> float:
    """Return the share of (any, 6) `detections`, clear of the score cut, that `others` lack."""
    clear = detections[detections[:, 4] > least + SCORE_TOLERANCE]
    limits = [PIXEL_TOLERANCE] * 4 + [SCORE_TOLERANCE, 0]
    matched = (np.abs(clear[:, None] - others) <= limits).all(-1).any(-1)
    return float((~matched).sum() / max(1, len(clear)))


def _made_up_window(model: TrainedModel, seed: int) -> Tensor:
    scene = Scene(model.size, 3, np.random.default_rng(seed))
    fit, frames = Letterbox(model.size, model.size), range(2 * model.context.reach + 1)
    return torch.as_tensor(np.array([[fit.planes(scene.render(frame)[0]) for frame in frames]]))


def _metadata(model: TrainedModel) -> dict[str, str]:
    values = {
        "format_version": FORMAT_VERSION,
        "classes": model.names,
        "threshold": model.threshold,
        "size": model.size,
        "frames": 2 * model.context.reach + 1,
        "beyond_the_clip": "middle frame" if model.context.repeat_edges else "black",
        "padding": GREY,
    }
    return {key: json.dumps(value) for key, value in values.items()}

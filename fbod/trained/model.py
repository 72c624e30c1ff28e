"""A trained detector with all that using it needs, and its folder on disk."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import torch
from annotated_types import Gt, Interval, Len
from pydantic import TypeAdapter

from fbod.batching.frameset import FrameSet
from fbod.diagnostics import Diagnostics
from fbod.evaluation.evaluate import evaluate
from fbod.evaluation.metrics import CONFIDENT, Matches, Protocol
from fbod.inference.calibration import Calibration
from fbod.inference.events import Event
from fbod.inference.following import Detections, ended_events
from fbod.inference.mask import Mask
from fbod.inference.onnx_runtime import in_onnxruntime
from fbod.inference.pipeline import DetectionPipeline
from fbod.inference.runner import Runner, Weights
from fbod.inference.skimming import LEAST_PIXELS
from fbod.labels.clip import Clip
from fbod.labels.labelled_frames import LabelledFrames
from fbod.media.context import TemporalContext
from fbod.media.footage import Footage
from fbod.media.letterbox import Side
from fbod.media.live import Stream
from fbod.media.sources import Source, footage_at, is_live
from fbod.models import MODELS, Detector, ModelSpec
from fbod.models.average import Average
from fbod.models.namer import Namer
from fbod.runtime.device import best_device
from fbod.storage.formats import read_json, read_tensors, write_json, write_tensors
from strategies import Share
from strategies.checks import checked
from strategies.errors import InputError

NAMER = "namer.safetensors"
APART = ("model", "peers", "namer", "studied", "labelled")  # the others are in model.json as is


@dataclass(frozen=True)
class TrainedModel:
    model: ModelSpec
    size: tuple[Side, Side]  # what frames are fitted into
    peers: list[Weights]
    detecting_peer: int = 0
    classes: list[str] | None = None  # the label names that it was told to take
    protocol: Protocol = "standard"
    names: Annotated[list[str], Len(1, 10_000)] = field(default_factory=lambda: ["object"])
    classifiers: Annotated[int, Interval(ge=1, le=2)] = 1
    threshold: Share = CONFIDENT  # the score at which F1 should be best
    stills: bool = False  # whether it was trained on still images
    scale: Annotated[float, Gt(0)] | None = None  # the least by which its frames were resized
    # The discrepancy of its heads or peers that counts as uncertainty, with its parameters.
    discrepancy: dict[str, Any] = field(default_factory=lambda: {"pick_discrepancy": "l2"})
    labelled: LabelledFrames = field(default_factory=LabelledFrames)  # in its data set
    studied: LabelledFrames = field(default_factory=LabelledFrames)  # trained or selected on
    averaged: bool = False  # whether it detects with the mean of all peers, not with one
    namer: Weights | None = None  # which tells `names` apart, if the detector cannot
    calibration: Calibration | None = None

    @property
    def context(self) -> TemporalContext:
        return self.model.meta_model().context

    @property
    def label_names(self) -> list[str] | None:
        """The names in a data set's labels that it is judged on. None: whatever the one name is."""
        return self.names if len(self.names) > 1 else self.classes

    def runner(self, device: torch.device | None = None, peer: int | None = None) -> Runner:
        numbers = range(len(self.peers)) if self.averaged else [self.detecting_peer]
        detectors = [self._detector(number) for number in (numbers if peer is None else [peer])]
        device = device or best_device()
        for each in detectors if device.type == "cpu" else ():
            each.freeze()
        detector = Average(detectors) if detectors[1:] else detectors[0]
        runner = Runner(detector.eval(), device)
        runner.calibration = self.calibration
        if self.namer:
            runner.namer = Namer(len(self.names)).to(runner.device)
            runner.namer.load_state_dict(self.namer)
        return runner

    def _detector(self, peer: int) -> Detector:
        detector = self.model.build(0, len(self.names), self.classifiers)
        detector.load_state_dict(self.peers[peer])
        return detector

    def pipeline(
        self,
        confidence: float | None = None,
        tiled: bool | None = None,
        mask: Path | str | None = None,
        thorough: bool = False,
    ) -> DetectionPipeline:
        cut = self.threshold if confidence is None else checked(Share, confidence, "confidence")
        watched = Mask.read(Path(mask)) if mask else None
        runner = self.runner()
        suits = self.model.meta_model().small_crops and math.prod(self.size) >= LEAST_PIXELS
        if skims := bool(suits and runner.device.type == "cpu" and not thorough):
            runner.exported = in_onnxruntime(runner.detector)
        return DetectionPipeline(
            runner, self.size, self.names, cut, tiled, self.scale, watched, skims
        )

    def sources(self, target: str | Path, diagnostics: Diagnostics) -> Sequence[Source]:
        return [Stream.open(str(target))] if is_live(target) else self.footage(target, diagnostics)

    def footage(self, path: str | Path, diagnostics: Diagnostics) -> list[Footage]:
        return footage_at(Path(path), self.stills or not self.context.reach, diagnostics)

    def detect(
        self,
        target: str | Path,
        confidence: float | None = None,
        tiled: bool | None = None,
        mask: Path | str | None = None,
        thorough: bool = False,
    ) -> Iterator[Detections]:
        """Yield each frame's detections in a video, an image, a folder or a live stream."""
        sources = self.sources(target, Diagnostics())
        return self.pipeline(confidence, tiled, mask, thorough).in_sources(sources, Diagnostics())

    def events(self, target: str | Path, **options: Any) -> Iterator[Event]:
        """Yield each event when it has ended. `options` are those of `detect`."""
        return ended_events(self.detect(target, **options))

    def frames(self, clips: Sequence[Clip]) -> FrameSet:
        return FrameSet([clip.numbered(self.names) for clip in clips], self.size, len(self.names))

    def matches(self, clips: Sequence[Clip]) -> Matches:
        return evaluate([self.runner()], self.frames(clips))[0]

    def evaluate(self, clips: Sequence[Clip]) -> dict[str, float]:
        """Return `ap50`, `ap75`, `ap`, `fdr` and `recall` on `clips`; NaN where undefined."""
        return self.matches(clips).defined_metrics(self.protocol)

    def identity(self) -> str:
        hashed = hashlib.sha256()
        for _, tensor in sorted(self.peers[self.detecting_peer].items()):
            hashed.update(tensor.numpy().tobytes())
        return hashed.hexdigest()[:20]

    def save(self, folder: Path | str) -> None:
        """Write a model folder. It may replace an earlier model, but no other program's files."""
        if Path(folder, "model.json").exists():
            read_json(Path(folder, "model.json"))
        for number, weights in enumerate(self.peers):
            write_tensors(Path(folder, f"peer-{number}.safetensors"), weights)
        if self.namer:
            write_tensors(Path(folder, NAMER), self.namer)
        spans = {"spans": self.labelled.spans, "studied": self.studied.spans}
        write_json(Path(folder, "labelled.json"), spans)
        built = {"model": self.model.name, "options": self.model.options, "peers": len(self.peers)}
        details = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in APART}
        write_json(Path(folder, "model.json"), built | details | {"namer": bool(self.namer)})


def load_model(folder: Path | str) -> TrainedModel:
    """Load a folder such as a search's `best/`. It holds only numbers and JSON, never code."""
    path, labels = Path(folder, "model.json"), Path(folder, "labelled.json")
    stored = read_json(path)
    if isinstance(stored.get("model"), str) and stored["model"] not in MODELS:
        raise InputError(
            f"{path}: the model {stored['model']!r} is a plug-in's. Name its file with --plugin."
        )
    types = get_type_hints(TrainedModel, include_extras=True)
    try:
        details = {
            f.name: TypeAdapter(types[f.name]).validate_python(stored[f.name])
            for f in fields(TrainedModel)
            if f.name in stored and f.name not in APART
        }
        spans = read_json(labels) if labels.exists() else {}
        model = TrainedModel(
            ModelSpec(stored["model"], stored["options"]),
            peers=[
                read_tensors(Path(folder, f"peer-{n}.safetensors")) for n in range(stored["peers"])
            ],
            namer=read_tensors(Path(folder, NAMER)) if stored.get("namer") else None,
            labelled=LabelledFrames(spans.get("spans", {})),
            studied=LabelledFrames(spans.get("studied", {})),
            **details,
        )
        model.runner(torch.device("cpu"))
        return model
    except (OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{folder}: the model is damaged or incomplete ({cause}).") from error

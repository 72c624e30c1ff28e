"""`fbod-search evaluate`: a model's figures on a data set's test clips."""

import json
from pathlib import Path

import numpy as np
from rich.console import Console

from fbod.data.clip import Clip
from fbod.data.dataset import read_test_clips
from fbod.data.readers.annotation import Findings
from fbod.errors import InputError
from fbod.evaluation.detection import detect
from fbod.evaluation.evaluate import truth_of
from fbod.evaluation.metrics import Matches
from fbod.evaluation.operating import at_threshold
from fbod.trained import TrainedModel
from search.config.sections import Data
from search.wording import PROTOCOLS, first_few


def evaluate(model: TrainedModel, path: Path, data: Data, as_json: bool, console: Console) -> None:
    findings = Findings()
    clips = _unstudied_test_clips(model, path, data, findings)
    frames = model.frames(clips)
    windows = np.arange(len(frames))
    (found,), truth = detect([model.runner()], frames, windows), truth_of(frames, windows)
    matches = Matches.of(found, truth)
    metrics, by_grade = matches.metrics(model.protocol), matches.recall_by_grade()
    by_class = {
        name: own.metrics(model.protocol)["ap50"]
        for number, name in enumerate(model.names)
        if (own := matches.of_class(number)).boxes.any()
    }
    operating = at_threshold(found, truth, frames, model.threshold, model.stills)
    if as_json:
        details = {
            "recall_by_grade": by_grade,
            "ap50_by_class": by_class,
            "protocol": model.protocol,
            "clips": frames.clip_names,
            "notes": findings.notes,
        }
        print(json.dumps(metrics | details | operating))
        return

    def show(rows: dict[str, float], indent: str = "") -> None:
        for name, value in rows.items():
            console.print(f"{indent + name:23} {value:.3f}")

    for note in findings.notes:
        console.print(note)
    console.print(f"Tested on {len(frames):,} frames of {first_few(frames.clip_names)}.\n")
    show(metrics)
    show({f"grade {grade}": r for grade, r in by_grade.items() if len(by_grade) > 1}, "  ")
    show({f"ap50 of {name}": ap for name, ap in by_class.items() if len(model.names) > 1})
    console.print(f"{PROTOCOLS[model.protocol]}\n\nAt its threshold of {model.threshold:.3f}:")
    show({name: operating[f"{name}_at_threshold"] for name in ("fdr", "recall")})
    show({f"{size} pixels": recall for size, recall in operating["recall_by_size"].items()}, "  ")
    show({"false alarms a frame": operating["false_alarms_per_frame"]})
    if (hourly := operating["false_alarms_per_hour"]) is not None:
        console.print(f"{'false alarms an hour':23} {hourly:,.0f}")


def _unstudied_test_clips(
    model: TrainedModel, path: Path, data: Data, findings: Findings
) -> list[Clip]:
    clips = []
    for clip in read_test_clips(path, data.classes or model.label_names, findings, **data.layout):
        new = np.setdiff1d(clip.frames, list(model.studied.frames_of(clip.footage)))
        studied = len(clip.frames) - len(new)
        findings.left_out["frames that the model was trained or selected on"] += studied
        if len(new):
            clips.append(clip.only(new.astype(clip.frames.dtype)))
    if not clips:
        raise InputError(f"{path}: the model was trained or selected on all of its test frames.")
    return clips

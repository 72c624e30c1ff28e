"""`fbod-search evaluate`: a model's figures on a data set's test clips."""

import json
import math
from pathlib import Path

import numpy as np
from rich.console import Console

from fbod.data.unseen import read_test_clips
from fbod.diagnostics import Diagnostics
from fbod.evaluation.detection import detect
from fbod.evaluation.evaluate import truth_of
from fbod.evaluation.event_figures import event_figures
from fbod.evaluation.metrics import Matches
from fbod.evaluation.operating import at_threshold
from fbod.trained.model import TrainedModel
from search.config.sections import Data
from search.store import legacy
from search.wording import PROTOCOLS, first_few


def evaluate(
    model: TrainedModel,
    path: Path,
    data: Data,
    confidence: float | None,
    as_json: bool,
    console: Console,
) -> None:
    diagnostics, runner = Diagnostics(), model.runner()
    threshold = model.threshold if confidence is None else confidence
    classes = data.classes or model.label_names
    clips = read_test_clips(
        path, classes, model.studied, diagnostics, legacy.hold_out, **data.layout
    )
    frames = model.frames(clips)
    windows = np.arange(len(frames))
    (found,), truth = detect([runner], frames, windows), truth_of(frames, windows)
    matches = Matches.of(found, truth)
    metrics, by_grade = matches.defined_metrics(model.protocol), matches.recall_by_grade()
    by_class = {
        name: own.metrics(model.protocol)["ap50"]
        for number, name in enumerate(model.names)
        if (own := matches.of_class(number)).boxes.any()
    }
    operating = at_threshold(found, truth, frames, threshold, model.stills)
    operating |= event_figures(found[found["score"] > threshold], frames, runner, model.names)
    if as_json:
        details = {
            "recall_by_grade": by_grade,
            "ap50_by_class": by_class,
            "protocol": model.protocol,
            "clips": frames.clip_names,
            "notes": diagnostics.notes,
        }
        figures = (metrics | details | operating).items()
        print(json.dumps({key: None if _is_undefined(value) else value for key, value in figures}))
        return

    def show(rows: dict[str, float], indent: str = "") -> None:
        for name, value in rows.items():
            text = "undefined, as there is no box" if _is_undefined(value) else f"{value:.3f}"
            console.print(f"{indent + name:23} {text}")

    for note in diagnostics.notes:
        console.print(note)
    console.print(f"Tested on {len(frames):,} frames of {first_few(frames.clip_names)}.\n")
    show(metrics)
    show({f"grade {grade}": r for grade, r in by_grade.items() if len(by_grade) > 1}, "  ")
    show({f"ap50 of {name}": ap for name, ap in by_class.items() if len(model.names) > 1})
    console.print(f"{PROTOCOLS[model.protocol]}\n\nAt a threshold of {threshold:.3f}:")
    show({name: operating[f"{name}_at_threshold"] for name in ("fdr", "recall")})
    show({f"{size} pixels": recall for size, recall in operating["recall_by_size"].items()}, "  ")
    show({"false alarms a frame": operating["false_alarms_per_frame"]})
    if (hourly := operating["false_alarms_per_hour"]) is not None:
        console.print(f"{'false alarms an hour':23} {hourly:,.0f}")
    if (hourly := operating["false_events_per_hour"]) is not None:
        console.print(f"{'false events an hour':23} {hourly:,.0f}")
    shares = {"events found": "event_recall", "events named right": "events_named_right"}
    show({name: operating[key] for name, key in shares.items() if operating[key] is not None})


def _is_undefined(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)

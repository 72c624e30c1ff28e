"""`fbod-search init`: a commented experiment file that suits the data and this machine."""

import json
import math
import os
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from fbod.data.audit import Audit
from fbod.data.dataset import Dataset
from fbod.data.letterbox import DEFAULT_LONGEST_SIDE, default_size
from fbod.data.sizing import box_sides
from fbod.errors import InputError, printable
from fbod.models import ModelSpec
from fbod.storage import write_text
from search.execution.machine import Machine
from search.results.intervals import MIN_CLIPS

# On a CPU and on a GPU: about how many frames to train on, and how many steps a trial takes.
FRAMES, STEPS = (2000, 30_000), (1500, 6000)
STILL_SIDE = (384, 1000)
STILL_STEPS = (400, 10_000)
SMALL_OBJECT = 8  # pixels in the input, that nine in ten boxes should keep
MAX_SIDE = 1920


def write_starter(audit: Audit, data: Path, options: dict[str, Any], file: Path) -> None:
    """`options` are the keys under `data` that the user gave."""
    if file.exists():
        raise InputError(f"{file}: exists, and is left as it is. Choose another --output.")
    if audit.findings.faults or not audit.dataset:
        cause = next(iter(audit.findings.faults), f"{data}: holds no labelled frame.")
        raise InputError(f"{cause} `fbod-search inspect` lists every problem.")
    dataset, machine = audit.dataset, Machine.here()
    gpu = machine.cards > 0
    plan = _for_stills(dataset, gpu) if dataset.stills else _for_video(dataset, gpu)
    found = audit.as_json()
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("search.commands", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["yaml"] = json.dumps  # a user's names stay text
    text = templates.get_template("starter.yaml.jinja").render(
        name=printable(data.resolve().stem)[:80] or "footage",
        path=os.path.relpath(data.resolve(), file.resolve().parent),
        options={key: value for key, value in options.items() if value is not None},
        found=found,
        names=dataset.names,
        stills=dataset.stills,
        machine=machine,
        clips_for_a_verdict=MIN_CLIPS,
        **plan,
    )
    write_text(file, text)


def _for_video(dataset: Dataset, gpu: bool) -> dict[str, Any]:
    model, frames = "fbod-small" if gpu else "fbod-nano", _frames(dataset)
    size, recipe = _size(dataset, DEFAULT_LONGEST_SIDE), ModelSpec(model).outline().recipe
    step = max(1, round(frames / FRAMES[gpu]))
    used = _frames(dataset.every(step))
    batch_size = max(2, min(recipe.batch_size, used))
    epochs = min(120, max(3, math.ceil(STEPS[gpu] / recipe.steps_per_epoch(used))))
    training = {
        "prior_epochs": epochs // 3,
        "epochs": epochs - epochs // 3,
        "batch_size": batch_size,
    }
    return {"model": model, "size": size, "frame_step": step, "training": training}


def _for_stills(dataset: Dataset, gpu: bool) -> dict[str, Any]:
    size = _size(dataset, STILL_SIDE[gpu])
    small = np.percentile(box_sides(dataset.train, size), 5)
    light = {"backbone": "mobilenetv3_large_100", "width": 48, "depth": 2}
    model = {"name": "retinanet", "anchor_size": int(np.clip(small, 8, 32))} | (
        {} if gpu else light
    )
    epochs = min(100, max(3, math.ceil(STILL_STEPS[gpu] / max(1, _frames(dataset) // 2))))
    training = {"prior_epochs": epochs // 3, "epochs": epochs - epochs // 3}
    fast = {"optimizer": "adamw", "lr": 2e-4 if gpu else 1e-3, "lr_schedule": "cosine"}
    return {"model": model, "size": size, "frame_step": 1, "training": training | fast}


def _size(dataset: Dataset, longest: int) -> tuple[int, int]:
    """Shrink the frames as usual, but no further than keeps the small objects visible."""
    usual = default_size(dataset.train, longest)
    growth = SMALL_OBJECT / np.percentile(box_sides(dataset.train, usual), 10)
    return (
        default_size(dataset.train, min(MAX_SIDE, round(max(usual) * growth)))
        if growth > 1
        else usual
    )


def _frames(dataset: Dataset) -> int:
    return sum(len(clip.frames) for clip in dataset.train)

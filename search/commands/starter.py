"""`fbod-search init`: a commented experiment file that suits the data and this machine."""

import json
import math
import os
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from fbod.data.audit import Audit
from fbod.data.dataset import Dataset
from fbod.data.sizing import DEFAULT_LONGEST_SIDE, box_sides, default_size
from fbod.errors import printable
from fbod.models import ModelSpec
from fbod.storage.atomic import write_text
from search.results.intervals import MIN_CLIPS
from search.worker.resources import Machine
from strategies.errors import InputError


class Scale(NamedTuple):
    frames: int  # about how many to train on
    steps: int  # of a trial
    still_side: int
    still_steps: int


ON_CPU, ON_GPU = Scale(2000, 1500, 384, 400), Scale(30_000, 6000, 1000, 10_000)
FEW_FRAMES = 200
SMALL_OBJECT = 8  # pixels in the input, that nine in ten boxes should keep
MAX_SIDE = 1920


def write_starter(audit: Audit, data: Path, options: dict[str, Any], file: Path) -> None:
    """`options` are the keys under `data` that the user gave."""
    if file.exists():
        raise InputError(f"{file}: exists, and is left as it is. Choose another --output.")
    if audit.diagnostics.faults or not audit.dataset:
        cause = next(iter(audit.diagnostics.faults), f"{data}: holds no labelled frame.")
        raise InputError(f"{cause} `fbod-search inspect` lists every problem.")
    dataset, machine = audit.dataset, Machine.here()
    gpu = machine.gpus > 0
    plan = _for_stills(dataset, gpu) if dataset.stills else _for_video(dataset, gpu)
    found = audit.as_json()
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("search.commands", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )

    def from_the_file(path: Path) -> str:
        return os.path.relpath(path.resolve(), file.resolve().parent)

    templates.filters["yaml"] = partial(json.dumps, default=from_the_file)  # names stay text
    text = templates.get_template("starter.yaml.jinja").render(
        name=printable(data.resolve().stem)[:80] or "footage",
        path=data,
        options={key: value for key, value in options.items() if value is not None},
        found=found,
        names=dataset.names,
        stills=dataset.stills,
        machine=machine,
        clips_for_a_verdict=MIN_CLIPS,
        few_frames=FEW_FRAMES,
        **plan,
    )
    write_text(file, text)


def _for_video(dataset: Dataset, gpu: bool) -> dict[str, Any]:
    scale = ON_GPU if gpu else ON_CPU
    model, frames = "fbod-small" if gpu else "fbod-nano", _frames(dataset)
    size, recipe = _size(dataset, DEFAULT_LONGEST_SIDE), ModelSpec(model).meta_model().recipe
    step = max(1, round(frames / scale.frames))
    used = _frames(dataset.every(step))
    batch_size = max(2, min(recipe.batch_size, used))
    epochs = min(120, max(3, math.ceil(scale.steps / recipe.steps_per_epoch(used))))
    training = {
        "prior_epochs": epochs // 3,
        "epochs": epochs - epochs // 3,
        "batch_size": batch_size,
    }
    return {"model": model, "size": size, "frame_step": step, "training": training}


def _for_stills(dataset: Dataset, gpu: bool) -> dict[str, Any]:
    scale = ON_GPU if gpu else ON_CPU
    size = _size(dataset, scale.still_side)
    small = np.percentile(box_sides(dataset.train, size), 5)
    light = {"backbone": "mobilenetv3_large_100", "width": 48, "depth": 2}
    model = {"name": "retinanet", "anchor_size": int(np.clip(small, 8, 32))} | (
        {} if gpu else light
    )
    epochs = min(100, max(3, math.ceil(scale.still_steps / max(1, _frames(dataset) // 2))))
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

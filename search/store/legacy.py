"""All that is known of formats 1 to 3. Other code sees only the present one.

A search keeps the rules of its `first_format`, so that its old and new trials stay comparable.
"""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fbod.data.dataset import Dataset, read_by
from fbod.data.splitting import (
    HELD_OUT_SHARE,
    Parts,
    divide_by_scene,
    draw,
    hold_out_the_end,
    roles_of,
)
from fbod.diagnostics import Diagnostics
from fbod.evaluation.metrics import AT_THRESHOLD, Matches
from fbod.labels.assembly import Layout
from fbod.labels.clip import Clip
from fbod.labels.reading import Conventions
from fbod.labels.split_names import Located
from fbod.media.files import Files
from fbod.models.recipe import Recipe
from fbod.trained.model import TrainedModel, load_model
from fbod.training.data import TrainingData
from search.config.entry import Entry
from search.config.experiment import Experiment
from search.config.sections import Data
from search.config.space import Choice
from search.store.jobs import Result
from strategies import built_in
from strategies.registry import STRATEGIES

DEFAULT_AUGMENTATION: dict[int, Any] = {1: "light", 2: "rich"}
LEAST_STEPS = 300
SEEDS = 5
LATER_PARAMETERS = {"floor": 0.0, "by_rank": False, "mil": True}


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Under the former rules every frame was judged and each entry searched for itself.

    The highest score won by any margin, and FDR was pursued at a cut of 0.3.
    """
    if "terms" in stored:
        return stored
    terms = stored.pop("conditions") | {"evaluation.frames": "all"}
    terms["data.label_noise"].setdefault("along_tracks", False)
    entries = {
        label: _later_parameters(own["the strategy"]) | own
        for label, own in stored["entries"].items()
    }
    known = {"terms": terms, "entries": entries, "shared": {}, "former_rules": True}
    return {"many_classes": False, "first_format": 1, "kept": []} | stored | known


def experiment(experiment: Experiment) -> Experiment:
    """Fill in the defaults of the former rules."""
    search, evaluation = experiment.search, experiment.evaluation
    return replace(
        experiment,
        data=replace(experiment.data, frame_step=experiment.data.frame_step or 1),
        search=replace(search, seeds=SEEDS if search.seeds is None else search.seeds),
        evaluation=replace(evaluation, frames=evaluation.frames or "all"),
    )


def result(result: Result, matches: Callable[[str], list[Matches]]) -> Result:
    """Formerly it had no figures at each peer's own threshold. `matches` takes a role."""
    if result.status != "complete" or AT_THRESHOLD[0] in result.selection[0]:
        return result
    cuts = [peer.best_cut() for peer in matches("selection")]

    def completed(role: str) -> list[dict[str, float]]:
        peers = zip(getattr(result, role), matches(role), cuts, strict=True)
        return [metrics | own.at_threshold(cut) for metrics, own, cut in peers]

    test = completed("test") if result.test else []
    return replace(result, selection=completed("selection"), test=test)


def study_suffix(former_rules: bool) -> str:
    """Its studies in Optuna's storage hold each choice's position, and can take no values."""
    return " by value" if former_rules else ""


def matches(table: pa.Table) -> pa.Table:
    """Format 1 had no classes, and before format 4 every detection counted."""
    for name in {"class", "uncounted"} - set(table.column_names):
        table = table.append_column(name, [np.zeros(len(table), np.int16)])
    boxes = np.array(json.loads(table.schema.metadata[b"boxes"]))
    by_class = boxes.reshape(len(boxes), -1, 4)
    return table.replace_schema_metadata({"boxes": json.dumps(by_class.tolist())})


def promises_weights(result_file: Path) -> bool:
    """Format 1 promised a model in every trial's folder."""
    return _format_of(result_file) == 1


def trial_model(
    folder: Path, data: TrainingData, selection: list[Matches], picked: pa.Table | None
) -> TrainedModel:
    """Before format 4 a trial's model could lack its classes, threshold or studied frames."""
    model = load_model(folder)
    if _format_of(folder / "model.json") >= 4:
        return model
    threshold = selection[model.detecting_peer].best_cut()
    return data.recorded_in(replace(model, names=data.dataset.names, threshold=threshold), picked)


def calibrates(first_format: int) -> bool:
    """Before format 4, `best/` had the network's own scores."""
    return first_format >= 4


def entry(entry: Entry, given: list[str], windows: int, side: float, first_format: int) -> Entry:
    """Format 1 did not suit a recipe to the data. Later ones added epochs, and widened crops."""
    if first_format >= 4:
        return entry
    windows = entry.labelling.sizes(windows)[0] if entry.labelling else windows

    def adapt(recipe: Recipe) -> Recipe:
        if recipe.augmentation == "upright" and first_format in DEFAULT_AUGMENTATION:
            recipe = replace(recipe, augmentation=DEFAULT_AUGMENTATION[first_format])
        if first_format == 1 or not recipe.crop:
            return recipe
        steps = recipe.total_steps(windows)
        times = 1 if {"epochs", "prior_epochs"} & set(given) else math.ceil(LEAST_STEPS / steps)
        prior_epochs, epochs = times * recipe.prior_epochs, times * recipe.epochs
        return replace(recipe, crop=recipe.crop_for(side), prior_epochs=prior_epochs, epochs=epochs)

    as_then = {key: Choice([value]) for key, value in _later_parameters(entry.strategy).items()}
    return replace(entry, space=as_then | entry.space, adapt=adapt, lengthen=replace)


def trial(stored: dict[str, Any]) -> dict[str, Any]:
    setting = stored["setting"]
    later = _later_parameters(setting["strategy"])
    parameters = setting["parameters"] | later | setting["parameters"]  # in their order
    return stored | {"setting": setting | {"parameters": parameters}}


def _later_parameters(strategy: str) -> dict[str, Any]:
    """Return those that a built-in strategy gained in format 4, at the values that held before."""
    is_built_in = strategy in STRATEGIES and STRATEGIES[strategy].module == built_in.__name__
    own = STRATEGIES[strategy].parameters if is_built_in else {}
    return {key: value for key, value in LATER_PARAMETERS.items() if key in own}


def read_dataset(path: Path, config: Data, first_format: int) -> Dataset:
    """Before format 4, ZIP files were passed over, and splits were made from names alone."""
    conventions, divide = Conventions(), divide_by_scene
    if first_format < 4:
        conventions, divide = Conventions(unpacks=False, naming=_name_splits), _divide_by_name
    return read_by(conventions, divide, path, config.classes, Layout(**config.layout))


def hold_out(clips: list[Clip], role: str, root: Path, notes: list[str]) -> Parts:
    """Before format 4, each clip was set aside by the hash of its own name."""
    with_boxes = sorted(draw(role, clip) for clip in clips if len(clip.boxes))
    if len(with_boxes) < 2:
        return hold_out_the_end(clips, role, root, notes)
    limit = min(max(HELD_OUT_SHARE, with_boxes[0]), with_boxes[-2])
    held = [clip for clip in clips if draw(role, clip) <= limit]
    notes.append(f"Set {len(held)} of {len(clips)} training clips aside for {role}.")
    return [clip for clip in clips if draw(role, clip) > limit], held


def _divide_by_name(
    splits: dict[str, list[Clip]], root: Path, layout: Layout, diagnostics: Diagnostics
) -> list[list[Clip]]:
    return roles_of(splits, hold_out, root, diagnostics.remarks)


def _name_splits(located: Located, files: Files) -> list[str]:
    """Any word in a label file's name counted, and YOLO's `data.yaml` did not."""
    return [
        labels.split
        or (None if labels.relative else labels.hint)
        or files.split_of(labels.origin)
        or files.split_of(path)
        or "train"
        for labels, path in located
    ]


def thinned(dataset: Dataset, config: Data, first_format: int) -> Dataset:
    """Before format 4, `frame_step` thinned sparse boxes too, and before 3 even lone frames."""
    step = config.frame_step or 1
    if first_format >= 4:
        return dataset.every(step).at_most(config.max_frames)
    gaps = np.concatenate([np.diff(clip.frames) for clip in dataset.train + dataset.selection])
    lone = step * int(gaps.min()) if len(gaps) and first_format == 3 else np.inf
    return dataset.changed(lambda clip: clip.every(step, lone))


def dataset(dataset: Dataset, first_format: int) -> Dataset:
    """Before format 4 ignored boxes were left out of training, and a crowd was a plain box.

    The selection clips were never trained on.
    """
    if first_format >= 4:
        return dataset

    def without_crowds(clip: Clip) -> Clip:
        boxes = clip.boxes.copy()
        boxes["crowd"] = False
        return replace(clip, boxes=boxes)

    return replace(
        dataset,
        train=[replace(clip, boxes=clip.objects) for clip in dataset.train],
        selection=list(map(without_crowds, dataset.selection)),
        test=list(map(without_crowds, dataset.test)),
        spare_selection=False,
    )


def _format_of(path: Path) -> int:
    return int(json.loads(path.read_bytes())["format_version"])

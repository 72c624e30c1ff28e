"""All that is known of formats 1 to 3. Other code sees only the present one.

A search keeps the rules of its `first_format`, so that its old and new trials stay comparable.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fbod.data.dataset import Dataset
from fbod.evaluation.metrics import Matches
from fbod.labels.clip import Clip
from fbod.models.recipe import Recipe
from fbod.trained.model import TrainedModel, load_model
from fbod.training.data import TrainingData

DEFAULT_AUGMENTATION: dict[int, Any] = {1: "light", 2: "rich"}


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    return {"many_classes": False, "first_format": 1, "kept": []} | stored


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


def default_recipe(usual: Recipe, suited: Recipe, first_format: int) -> Recipe:
    """Format 1 did not suit a model's `usual` recipe to the data."""
    recipe = usual if first_format == 1 else suited
    if recipe.augmentation == "upright" and first_format in DEFAULT_AUGMENTATION:
        return replace(recipe, augmentation=DEFAULT_AUGMENTATION[first_format])
    return recipe


def every(dataset: Dataset, step: int, first_format: int) -> Dataset:
    """Before format 3, `frame_step` also thinned frames that stand alone."""
    if first_format >= 3:
        return dataset.every(step)
    return replace(
        dataset,
        train=[clip.every(step) for clip in dataset.train],
        selection=[clip.every(step) for clip in dataset.selection],
    )


def dataset(dataset: Dataset, first_format: int) -> Dataset:
    """Before format 4 ignored boxes were left out of training, and a crowd was a plain box."""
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
    )


def _format_of(path: Path) -> int:
    return int(json.loads(path.read_bytes())["format_version"])

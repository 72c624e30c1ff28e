"""Writing `trials.csv` and `best/`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from fbod.data.dataset import Dataset
from fbod.data.labelled_frames import LabelledFrames
from fbod.spreadsheets import write_csv
from fbod.storage import FORMAT_VERSION, published
from fbod.trained import TrainedModel, load_model
from search.jobs import COLUMNS, Trial
from search.manifest import Manifest, given, plain
from search.material import Material
from search.plugins import Plugin
from search.results.outcome import Outcome


def write_trials(outcome: Outcome) -> None:
    rows = [
        trial.columns()
        | result.figures()
        | {
            "status": result.status,
            "run_id": outcome.folder.run_id(trial.name),
            "error": result.error,
        }
        for trial, result in outcome.finished
    ]
    parameters = dict.fromkeys(key for row in rows for key in row if key not in COLUMNS)
    columns = [*COLUMNS, *sorted(parameters, key=lambda key: "." in key or key == "model")]
    write_csv(outcome.folder.table, columns, rows)


def write_best(outcome: Outcome, material: Material, plugins: Sequence[Plugin]) -> TrainedModel:
    """Save the winner's detector, with the experiment file and plug-ins that retrain it."""
    (trial, _), dataset = outcome.winner, material.dataset
    model = load_model(outcome.folder.path / trial.name)
    model = replace(
        model,
        names=dataset.names,
        threshold=outcome.folder.matches(trial, "selection")[model.detecting_peer].best_cut(),
    ).having_studied(_studied_frames(outcome, dataset), dataset.test)
    with published(outcome.folder.best) as draft:
        model.save(draft)
        copies = [f"plugins/{number}-{plugin.path.name}" for number, plugin in enumerate(plugins)]
        for copy, plugin in zip(copies, plugins, strict=True):
            (draft / copy).parent.mkdir(exist_ok=True)
            (draft / copy).write_bytes(plugin.source)
        with (draft / "experiment.yaml").open("w", encoding="utf-8") as file:
            file.write(f"# Retrains trial {trial.number}. Format version {FORMAT_VERSION}.\n")
            YAML().dump(_retraining(trial, outcome.manifest) | {"plugins": copies}, file)
    return model


def _studied_frames(outcome: Outcome, dataset: Dataset) -> LabelledFrames:
    """Under a label budget, training frames that the winner never picked count as unlabelled."""
    trial, result = outcome.winner
    if not result.cycles:
        return LabelledFrames.of(dataset.as_read)
    picked = outcome.folder.labelled(trial, len(result.cycles) - 1).to_pydict()
    frames = defaultdict(list)
    for name, frame in sorted(zip(picked["clip"], picked["frame"], strict=True)):
        frames[name].append(frame)
    trained_on = LabelledFrames.of((c.footage, np.array(frames[c.name])) for c in dataset.train)
    return trained_on | LabelledFrames.in_clips(dataset.selection)


def _retraining(trial: Trial, manifest: Manifest) -> dict[str, Any]:
    setting = trial.setting
    entry = {"name": setting.strategy, "label": trial.label, "prior": setting.prior}
    return plain(
        {
            "name": f"{manifest.name[:90]}-best",
            "data": given(asdict(manifest.data)) | {"size": manifest.size},
            "model": {"name": setting.model.name} | _fixed(setting.model.options),
            "training": asdict(setting.recipe),
            "strategies": [entry | _fixed(setting.parameters)],
            "search": {"seed": trial.seed, "seeds": 0, "metric": manifest.search.metric},
            "evaluation": {"protocol": manifest.protocol},
        }
        | given({"labelling": manifest.labelling})
    )


def _fixed(values: Mapping[str, Any]) -> dict[str, Any]:
    """A bare list would be read as a choice, and a dict as a range."""
    return {k: [v] if isinstance(v, list | tuple | dict) else v for k, v in values.items()}

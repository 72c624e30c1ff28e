"""Writing `trials.csv` and `best/`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from ruamel.yaml import YAML

from fbod.storage.atomic import draft_folder
from fbod.storage.formats import FORMAT_VERSION
from fbod.storage.outputs import output, replace_outputs
from fbod.storage.spreadsheets import write_csv
from fbod.trained.model import TrainedModel, load_model
from fbod.training.finishing import finished
from fbod.training.train import Training
from search.config.plugins import Plugin
from search.results.search_results import SearchResults
from search.store import legacy
from search.store.data import SearchData
from search.store.folder import SearchFolder, holds_model
from search.store.jobs import COLUMNS, Trial
from search.store.manifest import Manifest, given, plain


def write_trials(results: SearchResults) -> None:
    rows = [
        trial.columns()
        | result.figures()
        | {
            "status": result.outcome,
            "run_id": results.folder.run_id(trial.name),
            "error": result.error,
        }
        for trial, result in results.folder.finished()
    ]
    parameters = dict.fromkeys(key for row in rows for key in row if key not in COLUMNS)
    columns = [*COLUMNS, *sorted(parameters, key=lambda key: "." in key or key == "model")]
    with output(results.folder.table) as draft:
        write_csv(draft, columns, rows)


def write_best(
    results: SearchResults, data: SearchData, plugins: Sequence[Plugin], final: bool = True
) -> TrainedModel:
    """Save the winner's detector, with the experiment file and plug-ins that retrain it."""
    (trial, _), folder = results.winner, results.folder
    selection, picked = folder.matches(trial, "selection"), folder.picked(trial)
    model = legacy.trial_model(folder.path / trial.name, data, selection, picked)
    if final:
        model = finished(model, data, selection[model.detecting_peer], results.metric)
        model = _on_all_clips(model, trial, data, folder)
    with draft_folder(folder.best) as draft:
        model.save(draft)
        copies = [f"plugins/{number}-{plugin.path.name}" for number, plugin in enumerate(plugins)]
        for copy, plugin in zip(copies, plugins, strict=True):
            (draft / copy).parent.mkdir(exist_ok=True)
            (draft / copy).write_bytes(plugin.source)
        with (draft / "experiment.yaml").open("w", encoding="utf-8") as file:
            file.write(f"# Retrains trial {trial.number}. Format version {FORMAT_VERSION}.\n")
            YAML().dump(_retraining(trial, results.manifest) | {"plugins": copies}, file)
        replace_outputs(draft, folder.best, last="model.json")
    return model


def _on_all_clips(
    model: TrainedModel, trial: Trial, data: SearchData, folder: SearchFolder
) -> TrainedModel:
    """On little footage, train the winner once more, with the selection clips."""
    setting, home = trial.setting, folder.on_all_clips(trial)
    parts = setting.model, setting.recipe, setting.make_strategy(), setting.prior, trial.seed
    training = Training(*parts, data.config.easy_share)
    if setting.labelling or data.first_format < 4 or not training.wants_more(data):
        return model
    if not holds_model(home, trial.peers):
        logging.getLogger("fbod").warning("Training the winner again, on the selection clips too.")
        (home / "model.json").unlink(missing_ok=True)  # it may be what is damaged
        training.repeated(model, data).save(home)
    stored = load_model(home)
    return replace(model, peers=stored.peers, namer=stored.namer)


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
            "evaluation": given(
                {"protocol": manifest.protocol, "frames": manifest.terms["evaluation.frames"]}
            ),
        }
        | given({"labelling": manifest.labelling})
    )


def _fixed(values: Mapping[str, Any]) -> dict[str, Any]:
    """A bare list would be read as a choice, and a dict as a range."""
    return {k: [v] if isinstance(v, list | tuple | dict) else v for k, v in values.items()}

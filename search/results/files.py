"""Writing `trials.csv` and `best/`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from ruamel.yaml import YAML

from fbod.outputs import output, replace_outputs
from fbod.spreadsheets import write_csv
from fbod.storage import FORMAT_VERSION, draft_folder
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
            "status": result.outcome,
            "run_id": outcome.folder.run_id(trial.name),
            "error": result.error,
        }
        for trial, result in outcome.finished
    ]
    parameters = dict.fromkeys(key for row in rows for key in row if key not in COLUMNS)
    columns = [*COLUMNS, *sorted(parameters, key=lambda key: "." in key or key == "model")]
    with output(outcome.folder.table) as draft:
        write_csv(draft, columns, rows)


def write_best(outcome: Outcome, material: Material, plugins: Sequence[Plugin]) -> TrainedModel:
    """Save the winner's detector, with the experiment file and plug-ins that retrain it."""
    (trial, _), folder = outcome.winner, outcome.folder
    model = load_model(folder.path / trial.name)
    threshold = folder.matches(trial, "selection")[model.detecting_peer].best_cut()
    model = replace(model, names=material.dataset.names, threshold=threshold)
    model = material.recorded_in(model, folder.picked(trial))
    with draft_folder(folder.best) as draft:
        model.save(draft)
        copies = [f"plugins/{number}-{plugin.path.name}" for number, plugin in enumerate(plugins)]
        for copy, plugin in zip(copies, plugins, strict=True):
            (draft / copy).parent.mkdir(exist_ok=True)
            (draft / copy).write_bytes(plugin.source)
        with (draft / "experiment.yaml").open("w", encoding="utf-8") as file:
            file.write(f"# Retrains trial {trial.number}. Format version {FORMAT_VERSION}.\n")
            YAML().dump(_retraining(trial, outcome.manifest) | {"plugins": copies}, file)
        replace_outputs(draft, folder.best, last="model.json")
    return model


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

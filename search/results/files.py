"""Writing `trials.csv` and `best/`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ruamel.yaml import YAML

from fbod.storage.atomic import draft_folder
from fbod.storage.formats import FORMAT_VERSION
from fbod.storage.outputs import output, replace_outputs
from fbod.storage.spreadsheets import write_csv
from fbod.trained.model import TrainedModel
from search.config.plugins import Plugin
from search.results.search_results import SearchResults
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


def write_best(results: SearchResults, model: TrainedModel, plugins: Sequence[Plugin]) -> None:
    """Save the winner's detector, with the experiment file and plug-ins that retrain it."""
    (trial, _), folder = results.winner, results.folder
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

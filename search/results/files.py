"""Writing `trials.csv` and `best/`."""

import csv
import io
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from fbod.storage import FORMAT_VERSION, published, write_text
from search.jobs import COLUMNS, Trial
from search.manifest import Manifest, given, plain
from search.plugins import Plugin
from search.results.outcome import Outcome

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a table in which no text can run as a spreadsheet's formula."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell

    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: inert(cell) for key, cell in row.items()} for row in rows)
    write_text(path, text.getvalue())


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


def write_best(outcome: Outcome, plugins: Sequence[Plugin]) -> None:
    """Copy the winner's detector, with the experiment file and plug-ins that retrain it."""
    trial, _ = outcome.winner
    home = outcome.folder.path / trial.name
    with published(outcome.folder.best) as draft:
        draft.mkdir()
        for path in (home / "model.json", *home.glob("peer-*.safetensors")):
            shutil.copyfile(path, draft / path.name)
        copies = [f"plugins/{number}-{plugin.path.name}" for number, plugin in enumerate(plugins)]
        for copy, plugin in zip(copies, plugins, strict=True):
            (draft / copy).parent.mkdir(exist_ok=True)
            (draft / copy).write_bytes(plugin.source)
        with (draft / "experiment.yaml").open("w", encoding="utf-8") as file:
            file.write(f"# Retrains trial {trial.number}. Format version {FORMAT_VERSION}.\n")
            YAML().dump(_retraining(trial, outcome.manifest) | {"plugins": copies}, file)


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
    )


def _fixed(values: Mapping[str, Any]) -> dict[str, Any]:
    """A bare list would be read as a choice, and a dict as a range."""
    return {k: [v] if isinstance(v, list | tuple | dict) else v for k, v in values.items()}

"""`search.json`: what a folder's trials were run on, so that others are never mixed with them."""

import json
import uuid
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from fbod.evaluation.metrics import Protocol
from fbod.storage.cache import content_key
from fbod.storage.formats import FORMAT_VERSION, read_json, write_json
from search.config.entry import Entry
from search.config.experiment import Experiment
from search.config.plugins import code_version
from search.config.sections import Data, Search
from search.config.source import Node
from search.config.values import read_section
from search.store import legacy
from search.store.data import SearchData
from search.store.folder import SearchFolder
from strategies.errors import InputError

Conditions = dict[str, Any]  # by the words in which a change is reported


@dataclass(frozen=True)
class Manifest:
    id: str
    name: str
    labels: list[str]  # today's entries, in order
    searched: dict[str, list[str]]  # the keys that each entry searches
    data: Data
    search: Search
    protocol: Protocol
    conditions: Conditions  # of all trials
    entries: dict[str, Conditions]  # of each entry's, also those no longer in the file
    many_classes: bool
    first_format: int  # that the search was begun in
    kept: list[str]  # jobs whose weights an earlier run was told to keep

    @classmethod
    def read(cls, folder: SearchFolder) -> "Manifest":
        stored = legacy.manifest(read_json(folder.manifest))
        for key, kind in (("data", Data), ("search", Search)):
            stored[key] = read_section(kind, Node.of(given(stored[key]), key, folder.manifest))
        return cls(**stored)

    @classmethod
    def checked(cls, folder: SearchFolder, experiment: Experiment, data: SearchData) -> "Manifest":
        """Describe `experiment`, refusing it if the folder's trials ran under other conditions."""
        conditions = plain(_conditions(experiment, data))
        entries = plain({entry.label: _entry_conditions(entry) for entry in experiment.entries})
        search_id, kept = uuid.uuid4().hex, []
        if folder.manifest.exists():
            old = cls.read(folder)
            tried = {trial.label for trial in folder.trials()}
            if tried or (folder.path / "priors").exists():
                _refuse_changes(folder, old.conditions, conditions, "", "")
            for label in sorted(tried & entries.keys()):
                way_out = ", or give the entry a new `label` to run it beside the old trials"
                _refuse_changes(folder, old.entries[label], entries[label], f"{label}: ", way_out)
            search_id, entries, kept = old.id, old.entries | entries, old.kept
            if old.search.keep == "all" != experiment.search.keep:
                kept = folder.jobs_with_weights()
        return cls(
            id=search_id,
            name=experiment.name,
            labels=[entry.label for entry in experiment.entries],
            searched={entry.label: list(entry.searched) for entry in experiment.entries},
            data=experiment.data,
            search=replace(experiment.search, storage=None),  # it may hold a password
            protocol=experiment.evaluation.protocol,
            conditions=conditions,
            entries=entries,
            many_classes=data.many_classes,
            first_format=data.first_format,
            kept=kept,
        )

    def write(self, folder: SearchFolder) -> None:
        write_json(folder.manifest, plain(asdict(self)))

    @property
    def size(self) -> tuple[int, int]:
        return tuple(self.conditions["data.size"])

    @property
    def labelling(self) -> dict[str, Any] | None:
        return self.conditions.get("labelling")

    def made_from(self, data: SearchData) -> bool:
        return _footage(data).items() <= self.conditions.items()


def first_format(folder: SearchFolder) -> int:
    return Manifest.read(folder).first_format if folder.manifest.exists() else FORMAT_VERSION


def plain(value: Any) -> Any:
    """Return `value` as JSON gives it back."""
    return json.loads(json.dumps(value, default=Path.__fspath__))


def given(section: dict[str, Any]) -> dict[str, Any]:
    """Leave out the keys that have no value."""
    return {key: value for key, value in section.items() if value is not None}


def _footage(data: SearchData) -> Conditions:
    return {f"the {role} footage or labels": key for role, key in data.fingerprints.items()}


def _conditions(experiment: Experiment, data: SearchData) -> Conditions:
    return _footage(data) | {
        "data.size": data.size,
        "data.frame_step": experiment.data.frame_step,
        "data.label_noise": asdict(experiment.data.label_noise),
        "data.labelled_frames": experiment.data.labelled_frames,
        "data.easy_share": experiment.data.easy_share,
        "evaluation.protocol": experiment.evaluation.protocol,
        "search.metric": experiment.search.metric,
        "search.seed": experiment.search.seed,
        "labelling": experiment.labelling and asdict(experiment.labelling),
    }


def _entry_conditions(entry: Entry) -> Conditions:
    # With the defaults filled in, spelling one out is no change, and a release's new one is.
    fixed = entry.setting(lambda key, dimension, default: dimension.examples[0]).flat()
    searched = {
        key: asdict(dimension) for key, dimension in entry.space.items() if key not in fixed
    }
    searched |= {key: asdict(dimension) for key, dimension in entry.searched.items()}
    code = {f"the code of {part.name}": code_version(part) for part in entry.parts()}
    files = {key: content_key([path]) for key, path in entry.files().items()}
    for key in {"training.compile", *(key.rpartition(".")[0] for key in files)}:
        del fixed[key]  # a file counts by its content, wherever it lies
    return {"the strategy": entry.strategy} | fixed | searched | code | files


def _refuse_changes(
    folder: SearchFolder, old: Conditions, new: Conditions, where: str, way_out: str
) -> None:
    if changed := [key for key in old | new if old.get(key) != new.get(key)]:
        raise InputError(
            f"{folder.path}: its trials cannot be compared with new ones, as this changed: "
            f"{where}{'; '.join(changed)}. Nothing was touched. Choose another --output{way_out}."
        )

"""`search.json`: what a folder's trials were run on, so that others are never mixed with them."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from fbod.evaluation.metrics import AT_THRESHOLD, Protocol
from fbod.storage.cache import content_key
from fbod.storage.formats import read_json, write_json
from search.config.entry import Entry
from search.config.experiment import Experiment
from search.config.plugins import code_version
from search.config.sections import Data, Search
from search.config.source import Node
from search.config.values import read_section
from search.store import legacy
from search.store.data import SearchData
from search.store.folder import SearchFolder
from search.store.jobs import PRIORS
from strategies.errors import InputError

Terms = dict[str, Any]  # what trials must share, by the words in which a change is reported


@dataclass(frozen=True)
class Manifest:
    """Of one condition. The first holds the others."""

    id: str
    name: str
    labels: list[str]  # today's entries, in order
    searched: dict[str, list[str]]  # the keys that each entry searches
    shared: dict[str, list[str]]  # those of them that must be the same for all entries
    data: Data
    search: Search
    protocol: Protocol
    terms: Terms  # of all trials
    entries: dict[str, Terms]  # of each entry's, also those no longer in the file
    many_classes: bool
    first_format: int  # that the search was begun in
    former_rules: bool  # it was begun under those that `legacy` describes
    kept: list[str]  # jobs whose weights an earlier run was told to keep
    condition: str = ""
    others: list["Manifest"] = field(default_factory=list)  # today's later conditions
    dropped: list["Manifest"] = field(default_factory=list)  # those no longer in the file

    def choosers(self, label: str) -> dict[str, list[str]]:
        """Return the keys whose value `label` takes over, each with the earlier entries to ask."""
        earlier = self.labels[: self.labels.index(label)]
        return {
            key: own
            for key in self.shared.get(label, ())
            if (own := [each for each in earlier if key in self.shared.get(each, ())])
        }

    @classmethod
    def read(cls, folder: SearchFolder) -> "Manifest":
        def parsed(stored: dict[str, Any]) -> "Manifest":
            for key, kind in (("data", Data), ("search", Search)):
                stored[key] = read_section(kind, Node.of(given(stored[key]), key, folder.manifest))
            for key in ("others", "dropped"):
                stored[key] = list(map(parsed, stored.get(key, [])))
            return cls(**stored)

        return parsed(legacy.manifest(read_json(folder.manifest)))

    @classmethod
    def checked(
        cls, folder: SearchFolder, conditions: Sequence[tuple[Experiment, SearchData]]
    ) -> "Manifest":
        """Describe a search, refusing it if the folder's trials ran on other terms."""
        today = [cls._of(*condition) for condition in conditions]
        if not folder.manifest.exists():
            return replace(today[0], others=[replace(m, id=today[0].id) for m in today[1:]])
        old, trials = cls.read(folder), folder.trials()
        if old.condition and not today[0].condition:
            raise InputError(
                f"{folder.path}: its trials ran under `conditions`, and the file has none. Nothing "
                f"was touched. Keep {old.condition!r}, or choose another --output."
            )
        kept = old.kept
        if old.search.keep == "all" != today[0].search.keep:
            kept = folder.jobs_with_weights()
        for number, new in enumerate(today):
            # A search that gains conditions goes on as the first of them.
            earlier = old.record_of(new.condition) or (None if number else old.record_of(""))
            if earlier:
                names = new.condition, earlier.condition
                tried = {trial.label for trial in trials if trial.condition in names}
                if tried or (folder.path / PRIORS).exists():
                    earlier._refuse_changes(new, tried, folder)
                new = replace(new, entries=earlier.entries | new.entries)
            today[number] = replace(
                new,
                id=old.id,
                kept=kept,
                former_rules=old.former_rules,
                shared={} if old.former_rules else new.shared,
            )
        listed = {each.condition for each in today} | {""}
        dropped = [
            replace(each, others=[], dropped=[])
            for each in (*old.under_each_condition, *old.dropped)
            if each.condition not in listed
        ]
        return replace(today[0], others=today[1:], dropped=dropped)

    @classmethod
    def _of(cls, experiment: Experiment, data: SearchData) -> "Manifest":
        entries = {entry.label: entry for entry in experiment.entries}
        return cls(
            id=uuid.uuid4().hex,
            name=experiment.name,
            labels=list(entries),
            searched={label: list(entry.searched) for label, entry in entries.items()},
            shared={label: list(entry.shared) for label, entry in entries.items()},
            data=data.config,
            search=replace(experiment.search, storage=None),  # it may hold a password
            protocol=experiment.evaluation.protocol,
            terms=plain(_terms(experiment, data)),
            entries=plain({label: _entry_terms(entry) for label, entry in entries.items()}),
            many_classes=data.many_classes,
            first_format=data.first_format,
            former_rules=False,
            kept=[],
            condition=experiment.condition,
        )

    def _refuse_changes(self, new: "Manifest", tried: set[str], folder: SearchFolder) -> None:
        where = f"{new.condition}: " if new.condition else ""
        _refuse_changes(folder, self.terms, new.terms, where, "")
        way_out = ", or give the entry a new `label` to run it beside the old trials"
        for label in sorted(tried & new.entries.keys()):
            terms = self.entries[label], new.entries[label]
            _refuse_changes(folder, *terms, f"{where}{label}: ", way_out)

    @property
    def under_each_condition(self) -> list["Manifest"]:
        return [self, *self.others]

    def record_of(self, condition: str) -> "Manifest | None":
        records = (*self.under_each_condition, *self.dropped)
        return next((each for each in records if each.condition == condition), None)

    @property
    def objectives(self) -> list[str]:
        """What search trials pursue."""
        fdr = "fdr" if self.former_rules else self.operating_metrics[0]
        return [fdr if name == "fdr" else name for name in self.search.metric]

    @property
    def operating_metrics(self) -> tuple[str, str]:
        """FDR and recall: at each detector's own threshold, unless the protocol sets the cut."""
        return ("fdr", "recall") if self.protocol == "authors" else AT_THRESHOLD

    def write(self, folder: SearchFolder) -> None:
        if self.condition:
            folder.name_the_condition(self.condition)
        write_json(folder.manifest, plain(asdict(self)))

    @property
    def size(self) -> tuple[int, int]:
        return tuple(self.terms["data.size"])

    @property
    def labelling(self) -> dict[str, Any] | None:
        return self.terms.get("labelling")

    def made_from(self, data: SearchData) -> bool:
        return _footage(data).items() <= self.terms.items()


def plain(value: Any) -> Any:
    """Return `value` as JSON gives it back."""
    return json.loads(json.dumps(value, default=Path.__fspath__))


def given(section: dict[str, Any]) -> dict[str, Any]:
    """Leave out the keys that have no value."""
    return {key: value for key, value in section.items() if value is not None}


def _footage(data: SearchData) -> Terms:
    return {f"the {role} footage or labels": key for role, key in data.fingerprints.items()}


def data_terms(data: SearchData) -> Terms:
    return _footage(data) | {
        "data.size": data.size,
        "data.frame_step": data.config.frame_step,
        "data.label_noise": asdict(data.config.label_noise),
        "data.labelled_frames": data.config.labelled_frames,
        "data.easy_share": data.config.easy_share,
    }


def _terms(experiment: Experiment, data: SearchData) -> Terms:
    return data_terms(data) | {
        "evaluation.frames": data.most_judged,
        "evaluation.protocol": experiment.evaluation.protocol,
        "search.metric": experiment.search.metric,
        "search.seed": experiment.search.seed,
        "labelling": experiment.labelling and asdict(experiment.labelling),
    }


def _entry_terms(entry: Entry) -> Terms:
    # With the defaults filled in, spelling one out is no change, and a release's new one is.
    fixed = entry.setting(lambda key, dimension, default: dimension.examples[0]).flat()
    searched = {
        key: asdict(dimension) for key, dimension in entry.space.items() if key not in fixed
    }
    searched |= {key: asdict(dimension) for key, dimension in entry.searched.items()}
    code = {f"the code of {part.name}": code_version(part) for part in entry.parts()}
    files = {
        key: content_key(sorted(path.glob("peer-*.safetensors")) or [path])
        for key, path in entry.files().items()
    }
    for key in {"training.compile", *(key.rpartition(".")[0] for key in files)}:
        del fixed[key]  # a file counts by its content, wherever it lies
    return {"the strategy": entry.strategy} | fixed | searched | code | files


def _refuse_changes(folder: SearchFolder, old: Terms, new: Terms, where: str, way_out: str) -> None:
    if changed := [key for key in old | new if old.get(key) != new.get(key)]:
        raise InputError(
            f"{folder.path}: its trials cannot be compared with new ones, as this changed: "
            f"{where}{'; '.join(changed)}. Nothing was touched. Choose another --output{way_out}."
        )

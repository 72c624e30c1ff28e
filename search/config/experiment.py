"""A whole experiment file, checked."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from fbod.active.cycles import Labelling
from fbod.errors import first_line
from fbod.labels.assembly import Layout
from search.config.conditions import under_conditions
from search.config.corners import corner_settings
from search.config.entry import Entry, Space, read_entry, read_model, read_training
from search.config.methods import try_out
from search.config.plugins import Plugin, load_installed_plugins
from search.config.sections import Data, Evaluation, Resources, Search, Tracking
from search.config.setting import Setting
from search.config.source import Node, apply_overrides, read_source
from search.config.values import is_short_line, read_section, read_value

SECTIONS = {
    "data": Data,
    "search": Search,
    "evaluation": Evaluation,
    "tracking": Tracking,
    "resources": Resources,
}
KEYS = ["name", "model", "training", "strategies", "plugins", "labelling", "conditions", *SECTIONS]
DEFAULT_STRATEGIES = ("all-samples", "spl-bc", "cpl-bc", "cpl-repair")
DEFAULT_UNDER_A_BUDGET = ("all-samples", "mi-aod")
MAX_ENTRIES = 100


@dataclass(frozen=True)
class Experiment:
    name: str
    entries: list[Entry]
    corners: dict[str, list[Setting]]  # by label: valid settings that span the entry's space
    plugins: list[Plugin]
    data: Data
    search: Search
    evaluation: Evaluation
    tracking: Tracking
    resources: Resources
    labelling: Labelling | None
    condition: str = ""
    others: tuple["Experiment", ...] = ()  # the same under each later condition

    @property
    def under_each_condition(self) -> list["Experiment"]:
        return [self, *self.others]

    @property
    def settings(self) -> list[Setting]:
        return [setting for settings in self.corners.values() for setting in settings]

    @property
    def crops(self) -> set[int | None]:
        """None stands for whole frames, on which a label budget also scores its pool."""
        return {None if self.labelling else setting.recipe.crop for setting in self.settings}

    @property
    def many_classes(self) -> bool:
        """If one of its models knows a single class, all get the same task."""
        return all(setting.model.meta_model().many_classes for setting in self.settings)

    @property
    def files(self) -> list[Path]:
        entries = (entry for each in self.under_each_condition for entry in each.entries)
        return sorted({path for entry in entries for path in entry.files().values()})


def load_experiment(path: Path, overrides: Sequence[str] = ()) -> Experiment:
    root = read_source(path, overrides)
    keys = root.value = {key: root.child(key, None) for key in KEYS if key != "labelling"} | (
        root.children(KEYS)
    )
    name = path.stem if keys["name"].value is None else read_value(str, keys["name"])
    if name in (".", "..") or "/" in name or not is_short_line(name):
        raise keys["name"].error("it names the output folder, so keep it short and without a slash")
    if keys["strategies"].value is None:
        usual = DEFAULT_UNDER_A_BUDGET if "labelling" in keys else DEFAULT_STRATEGIES
        keys["strategies"].value = [keys["strategies"].child(each, each) for each in usual]
    _prefer_overridden_source(keys["data"])
    load_installed_plugins()
    plugins = [_read_plugin(node) for node in keys["plugins"].items() if node.value is not None]
    first, *others = (
        replace(_read(changed.children(), name, plugins), condition=condition)
        for condition, changed in under_conditions(root).items()
    )
    _try_methods(first.search, keys["search"])
    return replace(first, others=tuple(others))


def _read(keys: dict[str, Node], name: str, plugins: list[Plugin]) -> Experiment:
    labelling = read_section(Labelling, keys["labelling"]) if "labelling" in keys else None
    sections: dict = {key: read_section(kind, keys[key]) for key, kind in SECTIONS.items()}
    if (path := sections["data"].path) and not path.exists():
        raise keys["data"].value["path"].error(f"{path} is not a folder or a label file")
    shared = read_training(keys["training"])
    if keys["model"].value is not None:
        shared |= read_model(keys["model"])
    entries, corners = _read_entries(keys["strategies"], shared, sections["search"], labelling)
    return Experiment(name, entries, corners, plugins, labelling=labelling, **sections)


def _try_methods(search: Search, section: Node) -> None:
    for key, node in section.children().items():
        if key in ("sampler", "prune") and isinstance(method := getattr(search, key), dict):
            try:
                with warnings.catch_warnings(action="ignore"):
                    try_out(method, len(search.metric))
            except Exception as error:  # Optuna raises many kinds
                raise node.error(f"{method['name']}: {first_line(error)}") from error


def read_data_keys(path: Path, overrides: Sequence[str]) -> Data:
    """Read `--set data.KEY=VALUE` for a command that takes a data set and no experiment file."""
    root = Node(None, "", "--set", Path.cwd())
    apply_overrides(root, overrides)
    data = root.children(["data"]).get("data", root.child("data", None))
    keys = data.children([*(each.name for each in fields(Layout)), "classes", "size"])
    data.value = keys | {"path": data.child("path", str(path))}
    return read_section(Data, data)


def _prefer_overridden_source(data: Node) -> None:
    """Let `--set data.path=...` replace a file's `synthetic`, and the other way round."""
    sources = {key: node for key, node in data.children().items() if key in ("path", "synthetic")}
    if any(node.origin == "--set" for node in sources.values()):
        for key, node in sources.items():
            if node.origin != "--set":
                del data.value[key]


def _read_plugin(node: Node) -> Plugin:
    try:
        return Plugin.load(read_value(Path, node))
    except ValueError as error:
        raise node.error(str(error)) from error


def _read_entries(
    section: Node, shared: Space, search: Search, labelling: Labelling | None
) -> tuple[list[Entry], dict[str, list[Setting]]]:
    if not 0 < len(section.items()) <= MAX_ENTRIES:
        raise section.error(f"list from 1 to {MAX_ENTRIES} strategies")
    entries, corners = [], {}
    for node in section.items():
        entry = read_entry(node, shared, labelling)
        if entry.label in corners:
            raise node.error(f"a second entry is called {entry.label!r}; give one a `label`")
        for key, dimension in entry.searched.items():
            if search.is_exhaustive and dimension.values is None:
                raise node.error(f"a grid needs a list or a coarser `step` for {key}")
        entries.append(entry)
        corners[entry.label] = corner_settings(entry, node)
    return entries, corners

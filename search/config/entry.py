"""An entry under `strategies`: a strategy and the space of settings to search for it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from fbod.active.cycles import Labelling
from fbod.models import MODELS, ModelSpec
from fbod.models.recipe import PriorBoxes, Recipe
from search.config.setting import Setting
from search.config.source import Node
from search.config.space import Choice, Dimension, as_stored, choice_of, read_dimension
from search.config.values import is_short_line, read_value
from strategies.registry import (
    DISCREPANCIES,
    PICKS,
    STRATEGIES,
    Discrepancy,
    Registered,
    Registry,
    resolve_parameters,
)

DEFAULT_MODEL = "fbod-nano"
RESERVED = ("name", "label", "prior", "pick", "training", "model")
PLUG_IN_HINT = ". One of your own needs its @register line, and its file under `plugins`."

Space = dict[str, Dimension]
Draw = Callable[[str, Dimension, Any], Any]  # key, what it may take, its default -> a value


@dataclass(frozen=True)
class Entry:
    label: str
    strategy: str
    space: Space  # only the keys that the user gave, named as in `Setting.flat`
    labelling: Labelling | None = None
    shared: tuple[str, ...] = ()  # the keys that the file's `model` and `training` search
    adapt: Callable[[Recipe], Recipe] = replace  # a model's usual recipe, to this search
    lengthen: Callable[[Recipe], Recipe] = replace  # the recipe with the user's values

    @property
    def searched(self) -> Space:
        return {key: d for key, d in self.space.items() if len(d.examples) > 1}

    def setting(self, draw: Draw) -> Setting:
        """Build a setting. `draw` is asked only for the searched keys that apply."""

        def value(key: str, default: Any) -> Any:
            if key in self.searched:
                return draw(key, self.space[key], default)
            return self.space[key].examples[0] if key in self.space else as_stored(default)

        picked_by = value("pick", None)
        parameters = resolve_parameters(self.strategy, picked_by, value)
        if picked_by:
            parameters["pick"] = picked_by
        name = value("model", DEFAULT_MODEL)
        options = MODELS[name].parameters.items()
        chosen = {key: value(f"model.{key}", p.default) for key, p in options}
        if chosen.get("weights", "") is None and MODELS[name].parameters["weights"].default is None:
            del chosen["weights"]  # starting afresh is no setting of its own
        model = ModelSpec(name, chosen)
        usual = self.adapt(model.meta_model().recipe)
        recipe = {
            f.name: value(f"training.{f.name}", getattr(usual, f.name)) for f in fields(Recipe)
        }
        prior = value("prior", "all")
        return Setting(
            self.strategy, parameters, prior, model, self.lengthen(Recipe(**recipe)), self.labelling
        )

    def fixing(self, values: dict[str, Any]) -> "Entry":
        """Return it with those of its shared keys fixed that `values` has."""
        fixed = {key: Choice([values[key]]) for key in self.shared if key in values}
        return replace(self, space=self.space | fixed)

    def with_values(self, values: dict[str, Any]) -> Setting:
        return self.setting(lambda key, *_: values[key])

    def files(self) -> dict[str, Path]:
        """Return the files or folders of weights that it may start from, by key and position."""
        choices = enumerate(self.space.get("model.weights", Choice([])).examples)
        return {f"model.weights.{n}": Path(v) for n, v in choices if Path(str(v)).is_absolute()}

    def parts(self) -> list[Registered]:
        """Return every registered function that a trial of this entry may run."""
        models = self.space.get("model", Choice([DEFAULT_MODEL])).examples
        own = [STRATEGIES[self.strategy], *_picks(self.space)]
        return [*own, *_discrepancies(own, self.space), *(MODELS[name] for name in models)]


def read_entry(node: Node, shared: Space, labelling: Labelling | None) -> Entry:
    """Read one entry. `shared` holds the file's `model` and `training`."""
    keys = node.children() if isinstance(node.value, dict) else {"name": node}
    if "name" not in keys:
        raise node.error("an entry needs a `name`, as in `- name: cpl-bc`")
    strategy = STRATEGIES[keys["name"].one_of(STRATEGIES, "strategy", PLUG_IN_HINT)]
    if clashes := strategy.parameters.keys() & RESERVED:
        raise node.error(
            f"{strategy.name} may not call a parameter {min(clashes)!r}: it is reserved"
        )

    if "pick" in keys and not labelling:
        raise keys["pick"].error("picking frames to label needs a `labelling` section")
    space: Space = {"pick": _names(PICKS, keys["pick"])} if "pick" in keys else {}
    own = [strategy, *_picks(space)]
    space |= _read_parameters(own, keys, node)
    discrepancies = _discrepancies(own, space)
    space |= _read_parameters(discrepancies, keys, node)
    if isinstance(node.value, dict):
        known = [key for part in (*own, *discrepancies) for key in part.parameters]
        node.children([*known, "name", "label", "prior", "pick", "training"])
    if "prior" in keys:
        space["prior"] = read_dimension(PriorBoxes, keys["prior"])
    overrides = read_training(keys["training"]) if "training" in keys else {}
    label = read_value(str, keys["label"]).strip() if "label" in keys else strategy.name
    if not is_short_line(label):
        raise keys["label"].error("a label is one line of 1 to 100 characters")
    common = tuple(key for key, d in shared.items() if d.examples[1:] and key not in overrides)
    return Entry(label, strategy.name, space | shared | overrides, labelling, common)


def read_model(node: Node) -> Space:
    keys = node.children() if isinstance(node.value, dict) else {"name": node}
    names = _names(MODELS, keys.get("name", node.child("name", DEFAULT_MODEL)))
    models = [MODELS[name] for name in names.values]
    if isinstance(node.value, dict):
        node.children(["name", *(key for model in models for key in model.parameters)])
    options = _read_parameters(models, keys, node)
    return {"model": names} | {f"model.{key}": option for key, option in options.items()}


def read_training(node: Node) -> Space:
    types = {field.name: field.type for field in fields(Recipe)}
    return {f"training.{k}": read_dimension(types[k], v) for k, v in node.children(types).items()}


def _read_parameters(parts: Iterable[Registered], keys: dict[str, Node], parent: Node) -> Space:
    space: Space = {}
    for part in parts:
        for key, parameter in part.parameters.items():
            if key in keys and parameter.annotation is Discrepancy:
                space[key] = _names(DISCREPANCIES, keys[key])
            elif key in keys:
                space[key] = read_dimension(part.annotation(key), keys[key])
            elif parameter.default is parameter.empty:
                raise parent.error(f"{part.name} needs a value for {key!r}")
    return space


def _names(registry: Registry, node: Node) -> Choice:
    names = [item.one_of(registry, registry.kind, PLUG_IN_HINT) for item in node.items()]
    return choice_of(names, node)


def _picks(space: Space) -> list[Registered]:
    return [PICKS[name] for name in space.get("pick", Choice([])).examples]


def _discrepancies(parts: list[Registered], space: Space) -> list[Registered]:
    return [
        DISCREPANCIES[name]
        for part in parts
        for key, parameter in part.parameters.items()
        if parameter.annotation is Discrepancy
        for name in space.get(key, Choice([parameter.default])).examples
    ]

"""Choosing an entry's next setting. It depends only on the seed and the trials so far."""

import json
import math
import random
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from fbod.runtime.seeds import derive_seed
from search.config.entry import Entry
from search.config.methods import build
from search.config.sections import MAX_TRIALS, Search
from search.config.setting import Setting
from search.config.space import Choice, Dimension
from search.store.conditions import Condition
from search.store.jobs import Result, Trial
from search.store.manifest import Manifest, plain

RANDOM_FIRST = range(3, 7)  # trials before a sampler has enough to model: a third, within these
INFORMED_SHARE = 2 / 3  # of the trials so far, that must have ended for a guided proposal
GUIDED_ATTEMPTS = 5
RANDOM_ATTEMPTS = 1000
STATELESS = ("tpe", "gp", "random")
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)

History = Sequence[tuple[Trial, Result | None]]


@dataclass(frozen=True)
class Proposal:
    setting: Setting
    notes: dict[str, Any] = field(default_factory=dict)  # the sampler's, on the trial and the study


class Sampler:
    def __init__(self, entry: Entry, search: Search, objectives: Sequence[str] = ()) -> None:
        self._entry, self._search, self.label = entry, search, entry.label
        self._objectives, self.keys = objectives or search.metric, list(entry.searched)

    @property
    def trials(self) -> int:
        """How many settings the entry is to try."""
        return min(self._search.most_trials, len(self._grid) if self._grid else MAX_TRIALS)

    def is_informed(self, history: History) -> bool:
        """With many slots, an adaptive sampler would else propose everything blind."""
        if not self._search.is_adaptive or self._is_exhaustive or len(history) < self._random_first:
            return True
        ended = sum(result is not None for _, result in history)
        return ended >= max(self._random_first, INFORMED_SHARE * len(history))

    def propose(self, history: History) -> Proposal | None:
        """Return a valid setting that is not in `history`, or None if none can be found."""
        tried = [trial.setting for trial, _ in history]
        fresh = (each for each in self._candidates(history) if each.setting not in tried)
        return next((each for each in fresh if _is_valid(each.setting)), None)

    @property
    def _is_exhaustive(self) -> bool:
        return bool(self._grid) and (self._search.is_exhaustive or len(self._grid) == self.trials)

    @property
    def _random_first(self) -> int:
        usual = min(max(self.trials // 3, RANDOM_FIRST[0]), RANDOM_FIRST[-1])
        return int(self._search.sampler.get("n_startup_trials", usual))

    def _candidates(self, history: History) -> Iterator[Proposal]:
        seed = derive_seed(self._search.seed, self.label, len(history)) % 2**32
        unguided = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
        if not history:  # the paper's setting, as far as allowed
            yield Proposal(self._ask(unguided, keep_defaults=True))
        if self._is_exhaustive:
            yield from map(Proposal, self._grid)
            return
        if not self._search.is_exhaustive and self._search.sampler["name"] != "random":
            yield from self._guided(history, seed)
        yield from (Proposal(self._ask(unguided)) for _ in range(RANDOM_ATTEMPTS))

    def _guided(self, history: History, seed: int) -> Iterator[Proposal]:
        """The study is made anew each time, so that a search that was stopped chooses alike."""
        method, storage = dict(self._search.sampler), optuna.storages.InMemoryStorage()
        own_seed = method.pop("seed", None)
        if method["name"] == "qmc":  # its seed names its sequence
            seed = self._search.seed if own_seed is None else own_seed
        elif own_seed is not None:
            seed = derive_seed(own_seed, seed) % 2**32
        joint = method.get("multivariate", True)
        usual = {"n_startup_trials": self._random_first, "multivariate": joint, "group": joint}
        sampler = build(method, seed=seed, **usual)
        study = optuna.create_study(
            storage=storage, sampler=sampler, directions=directions(self._objectives)
        )
        number = storage.get_study_id_from_name(study.study_name)
        for trial, result in history:
            study.add_trial(as_optuna_trial(trial, result, self._entry.searched, self._objectives))
            for key, value in trial.notes.get("study", {}).items():
                storage.set_study_system_attr(number, key, value)
        for _ in range(GUIDED_ATTEMPTS):
            setting = self._ask(study)
            asked = study.get_trials(deepcopy=False)[-1]
            notes = {"trial": asked.system_attrs, "study": storage.get_study_system_attrs(number)}
            yield Proposal(setting, {} if method["name"] in STATELESS else plain(notes))

    def _ask(self, study: optuna.Study, keep_defaults: bool = False) -> Setting:
        trial = study.ask()

        def draw(key: str, dimension: Dimension, default: Any) -> Any:
            if keep_defaults and default in dimension:
                return default
            if isinstance(dimension, Choice):
                labels: Any = list(map(_label, dimension.values))
                return dimension.values[labels.index(trial.suggest_categorical(key, labels))]
            suggest: Any = (
                trial.suggest_int if isinstance(dimension.low, int) else trial.suggest_float
            )
            value = suggest(
                key, dimension.low, dimension.high, log=dimension.log, step=dimension.step
            )
            return round(value, 12) if dimension.step else value

        setting = self._entry.setting(draw)
        study.tell(trial, state=TrialState.FAIL)  # so that a second attempt ignores this one
        return setting

    @cached_property
    def _grid(self) -> list[Setting]:
        """Every valid setting in a seeded order, or nothing if they are too many to list."""
        axes = {key: dimension.values for key, dimension in self._entry.searched.items()}
        if math.prod(len(values) if values else math.inf for values in axes.values()) > MAX_TRIALS:
            return []
        settings = {}
        for values in product(*filter(None, axes.values())):
            setting = self._entry.with_values(dict(zip(axes, values, strict=True)))
            settings[repr(setting)] = setting
        grid = list(filter(_is_valid, settings.values()))
        random.Random(derive_seed(self._search.seed, self._entry.label)).shuffle(grid)
        return grid


def likely_samplers(condition: Condition, manifest: Manifest) -> Iterator[Sampler]:
    """Yield each entry's, with some value for the shared keys that an earlier one will choose."""
    settled: dict[str, Any] = {}
    for entry in condition.experiment.entries:
        yield Sampler(entry.fixing(settled), manifest.search, manifest.objectives)
        typical = condition.experiment.corners[entry.label][0].flat()
        shared = manifest.shared.get(entry.label, ())
        settled = {key: typical.get(key, entry.space[key].examples[0]) for key in shared} | settled


def directions(metrics: Sequence[str]) -> list[Any]:
    return ["minimize" if metric.startswith("fdr") else "maximize" for metric in metrics]


def as_optuna_trial(
    trial: Trial, result: Result | None, space: dict[str, Dimension], metrics: Sequence[str]
) -> optuna.trial.FrozenTrial:
    """A pruned trial has the value at which it stopped, which samplers rank below complete ones."""
    parameters = {key: _label(v) for key, v in trial.setting.flat().items() if key in space}
    values = [result.merit(metric) for metric in metrics] if result and result.selection else None
    return optuna.trial.create_trial(
        state=STATES[result.status] if result else TrialState.RUNNING,
        values=values,
        intermediate_values={0: values[0]} if values and not values[1:] else {},
        params=parameters,
        distributions={key: _distribution(space[key]) for key in parameters},
        system_attrs=trial.notes.get("trial"),
    )


def _label(value: Any) -> Any:
    """Optuna stores only scalars."""
    return json.dumps(value) if isinstance(value, list | dict) else value


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(list(map(_label, dimension.values)))
    kind: Any = IntDistribution if isinstance(dimension.low, int) else FloatDistribution
    return kind(dimension.low, dimension.high, dimension.log, dimension.step)


def _is_valid(setting: Setting) -> bool:
    try:
        setting.make_strategy()
    except ValueError:
        return False
    return True

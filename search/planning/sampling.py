"""Choosing an entry's next setting. It depends only on the seed and the trials so far."""

import math
import random
import warnings
from collections.abc import Iterator, Sequence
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
from search.config.sections import MAX_TRIALS, Search
from search.config.setting import Setting
from search.config.space import Choice, Dimension
from search.store.jobs import Result, Trial

RANDOM_TRIALS_FIRST = 6  # before TPE has enough to model
GUIDED_ATTEMPTS = 5
RANDOM_ATTEMPTS = 1000

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)

History = Sequence[tuple[Trial, Result | None]]


class Sampler:
    def __init__(self, entry: Entry, search: Search) -> None:
        self._entry, self._search = entry, search

    @property
    def trials(self) -> int:
        """How many settings the entry is to try."""
        return min(self._search.most_trials, len(self._grid) if self._grid else MAX_TRIALS)

    def propose(self, history: History) -> Setting | None:
        """Return a valid setting that is not in `history`, or None if none can be found."""
        tried = [trial.setting for trial, _ in history]
        fresh = (setting for setting in self._candidates(history) if setting not in tried)
        return next(filter(_is_valid, fresh), None)

    def _candidates(self, history: History) -> Iterator[Setting]:
        seed = derive_seed(self._search.seed, self._entry.label, len(history)) % 2**32
        unguided = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
        exhaustive = self._grid and (
            self._search.sampler == "grid" or len(self._grid) == self.trials
        )
        if not history:
            yield self._ask(unguided, keep_defaults=True)  # the paper's setting, as far as allowed
        if exhaustive:
            yield from self._grid
            return
        if self._search.sampler == "tpe":
            tpe = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=RANDOM_TRIALS_FIRST, multivariate=True, group=True
            )
            guided = _study_of(self._entry.searched, self._search.metric, history, tpe)
            yield from (self._ask(guided) for _ in range(GUIDED_ATTEMPTS))
        yield from (self._ask(unguided) for _ in range(RANDOM_ATTEMPTS))

    def _ask(self, study: optuna.Study, keep_defaults: bool = False) -> Setting:
        trial = study.ask()

        def draw(key: str, dimension: Dimension, default: Any) -> Any:
            if keep_defaults and default in dimension:
                return default
            if isinstance(dimension, Choice):
                return dimension.values[
                    trial.suggest_categorical(key, range(len(dimension.values)))
                ]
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


def importances(space: dict[str, Dimension], metric: str, history: History) -> dict[str, float]:
    """Return each key's share in what sets the best quarter of the trials apart."""
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
    return optuna.importance.get_param_importances(
        _study_of(space, [metric], history), evaluator=evaluator
    )


def _study_of(
    space: dict[str, Dimension],
    metrics: Sequence[str],
    history: History,
    sampler: optuna.samplers.BaseSampler | None = None,
) -> optuna.Study:
    """Return an Optuna study of the trials so far. A choice is stored as its position."""
    study = optuna.create_study(directions=directions(metrics), sampler=sampler)
    for trial, result in history:
        if result is None or result.status != "failed":
            # A pruned trial counts with the last point of its curve.
            state = TrialState.COMPLETE if result else TrialState.RUNNING
            study.add_trial(as_optuna_trial(trial, result, state, space, metrics))
    return study


def directions(metrics: Sequence[str]) -> list[Any]:
    return ["minimize" if metric == "fdr" else "maximize" for metric in metrics]


def as_optuna_trial(
    trial: Trial,
    result: Result | None,
    state: TrialState,
    space: dict[str, Dimension],
    metrics: Sequence[str],
) -> optuna.trial.FrozenTrial:
    parameters = {
        key: space[key].examples.index(value) if isinstance(space[key], Choice) else value
        for key, value in trial.setting.flat().items()
        if key in space
    }
    return optuna.trial.create_trial(
        state=state,
        values=[result.merit(m) for m in metrics] if result and result.selection else None,
        params=parameters,
        distributions={key: _distribution(space[key]) for key in parameters},
    )


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(range(len(dimension.values)))
    kind: Any = IntDistribution if isinstance(dimension.low, int) else FloatDistribution
    return kind(dimension.low, dimension.high, dimension.log, dimension.step)


def _is_valid(setting: Setting) -> bool:
    try:
        setting.make_strategy()
    except ValueError:
        return False
    return True

"""Optuna's samplers and pruners, by name and with options."""

import inspect
import re
import warnings
from typing import Annotated, Any

from pydantic import BeforeValidator

from strategies.checks import check_keys, one_of

HALVING = "successive-halving"
SAMPLERS = {
    "tpe": "TPESampler",
    "gp": "GPSampler",
    "cma-es": "CmaEsSampler",
    "nsga-ii": "NSGAIISampler",
    "nsga-iii": "NSGAIIISampler",
    "qmc": "QMCSampler",
    "random": "RandomSampler",
    "partial-fixed": "PartialFixedSampler",
    "grid": "GridSampler",
    "brute-force": "BruteForceSampler",
}
PRUNERS = {
    HALVING: "SuccessiveHalvingPruner",
    "hyperband": "HyperbandPruner",
    "median": "MedianPruner",
    "percentile": "PercentilePruner",
    "patient": "PatientPruner",
    "threshold": "ThresholdPruner",
    "wilcoxon": "WilcoxonPruner",
    "nop": "NopPruner",
}
EXHAUSTIVE = ("grid", "brute-force")  # the search lists their settings itself
UNGUIDED = (*EXHAUSTIVE, "random", "qmc")
NESTED = {"independent_sampler": SAMPLERS, "base_sampler": SAMPLERS, "wrapped_pruner": PRUNERS}

Method = dict[str, Any]  # `name`, and the options


def _named(given: Any, classes: dict[str, str]) -> Method:
    """Optuna's spelling of a name will do too."""

    def bare(name: str) -> str:
        return re.sub(r"[-_ ]|sampler$|pruner$", "", name.lower())

    method = given if isinstance(given, dict) else {"name": given}
    name = str(method.get("name", ""))
    known = next((known for known in classes if bare(known) == bare(name)), None)
    return method | {"name": known or one_of(name, classes, "name")}


SamplerChoice = Annotated[Method, BeforeValidator(lambda given: _named(given, SAMPLERS))]
PrunerChoice = Annotated[
    Method | bool,
    BeforeValidator(lambda given: given if isinstance(given, bool) else _named(given, PRUNERS)),
]


def build(method: Method, **defaults: Any) -> Any:
    """Return the sampler or pruner, with those of `defaults` that it takes."""
    import optuna  # slow to import, and checking a plain file need not

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    options = dict(method)
    name = options.pop("name")
    module = optuna.samplers if name in SAMPLERS else optuna.pruners
    kind = getattr(module, (SAMPLERS | PRUNERS)[name])
    takes = inspect.signature(kind).parameters
    check_keys(options, takes)
    for key in options.keys() & NESTED:
        options[key] = options[key] and build(_named(options[key], NESTED[key]), **defaults)
    with warnings.catch_warnings(action="ignore"):  # that it is experimental
        return kind(**{key: value for key, value in defaults.items() if key in takes} | options)


def try_out(method: Method, objectives: int) -> None:
    """Raise what a wrong option would raise in the midst of the search."""
    import optuna

    if method["name"] in EXHAUSTIVE:
        check_keys(method, ["name"])
        return
    if method["name"] == HALVING:
        check_keys(method, ["name", "reduction_factor", "min_resource"])
    role = "sampler" if method["name"] in SAMPLERS else "pruner"
    directions: Any = ["maximize"] * (objectives if role == "sampler" else 1)
    study = optuna.create_study(directions=directions, **{role: build(method, n_startup_trials=2)})
    for number in range(3):
        trial = study.ask()
        value = trial.suggest_float("x", 0, 1) + trial.suggest_float("y", 0, 1)
        if role == "pruner":
            trial.report(value, step=number + 1)
            trial.should_prune()
        study.tell(trial, [value] * len(directions))

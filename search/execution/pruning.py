"""Stopping a trial that trails its entry's others. A curriculum starts slowly, so only late."""

import math

import optuna

KEPT_PERCENT = 25
RIVALS_NEEDED = 3
WARM_UP_SHARE = 0.5


def should_prune(curve: list[float], rivals: list[list[float]], epochs: int) -> bool:
    """Judge `curve` once, halfway through its `epochs`, against `rivals` at the same epoch."""
    if len(curve) != math.ceil(epochs * WARM_UP_SHARE) or len(curve) == epochs:
        return False
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    pruner = optuna.pruners.PercentilePruner(KEPT_PERCENT, n_startup_trials=RIVALS_NEEDED)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    for rival in rivals:
        value = rival[len(curve) - 1]
        study.add_trial(optuna.trial.create_trial(value=value, intermediate_values={0: value}))
    trial = study.ask()
    trial.report(curve[-1], step=0)
    return trial.should_prune()

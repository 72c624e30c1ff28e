"""Stopping a trial that trails its entry's others. A curriculum starts slowly, so not early."""

import math
from collections.abc import Iterable

KEPT_PERCENT = 15
RIVALS_NEEDED = 2
WARM_UP_SHARE = 0.4


def pruning_step(epochs: int) -> int:
    """The one point at which a trial may be pruned: judging every epoch would prune by noise."""
    return math.ceil(epochs * WARM_UP_SHARE)


def should_prune(curve: list[float], rival_curves: Iterable[list[float]], length: int) -> bool:
    """A curve has a value for each epoch or cycle so far, of `length` in all."""
    done = len(curve)
    if done != pruning_step(length) or done == length:
        return False
    value, rivals = curve[-1], [each[done - 1] for each in rival_curves if len(each) >= done]
    if len(rivals) < RIVALS_NEEDED:
        return False
    import optuna  # slow to import, and most searches never prune

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    pruner = optuna.pruners.PercentilePruner(KEPT_PERCENT, n_startup_trials=RIVALS_NEEDED)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    for rival in rivals:
        study.add_trial(optuna.trial.create_trial(value=rival, intermediate_values={0: rival}))
    trial = study.ask()
    trial.report(value, step=0)
    return trial.should_prune()

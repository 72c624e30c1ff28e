"""Stopping a trial that trails its entry's others. A curriculum starts slowly, so not early."""

import math

KEPT_PERCENT = 15
RIVALS_NEEDED = 2
WARM_UP_SHARE = 0.4


def judged_after(epochs: int) -> int:
    """The one point at which a trial may be pruned: judging every epoch would prune by noise."""
    return math.ceil(epochs * WARM_UP_SHARE)


def trails(value: float, rivals: list[float]) -> bool:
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

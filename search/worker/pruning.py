"""Stopping a trial that trails its entry's others. A curriculum starts slowly, so not early."""

import math
from collections.abc import Iterable

from search.config.methods import HALVING, PrunerChoice, build

RIVALS_NEEDED = 2
USUAL = {"name": "percentile", "percentile": 15, "n_startup_trials": RIVALS_NEEDED}
WARM_UP_SHARE = 0.4
WITH_RUNGS = (HALVING, "hyperband")  # these note in each trial how far it has come


def should_prune(
    pruner: PrunerChoice, curve: list[float], rival_curves: Iterable[list[float]], length: int
) -> bool:
    """A curve has a value for each epoch or cycle so far, of `length` in all."""
    done, first = len(curve), math.ceil(length * WARM_UP_SHARE)
    # `true` judges once: at every epoch it would prune by noise.
    if pruner is False or not first <= done < (
        min(length, first + 1) if pruner is True else length
    ):
        return False
    if not (rivals := [each for each in rival_curves if len(each) >= done]):
        return False
    import optuna  # slow to import, and most searches never prune

    method = USUAL if pruner is True else pruner
    chosen = build(method, min_resource=first, max_resource=length)
    study = optuna.create_study(study_name="entry", direction="maximize", pruner=chosen)
    for values in (*rivals, curve):
        trial = study.ask()
        for step, value in enumerate(values[first - 1 : done], first):
            trial.report(value, step)
            if method["name"] in WITH_RUNGS or (values is curve and step == done):
                trails = trial.should_prune()
        study.tell(trial, values[done - 1])
    return trails

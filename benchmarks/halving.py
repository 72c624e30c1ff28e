"""Whether short runs rank curricula as whole runs do, and better than runs that are cut off."""

from argparse import Namespace

import numpy as np
from scipy.stats import spearmanr

from benchmarks.by_hand import FOOTAGE, NOISE, POWERS, RANGES, STEPS
from benchmarks.measuring import run_command, write_experiment
from search.store.folder import SearchFolder

TRIALS = 18


def run(options: Namespace) -> dict:
    ranges = {key: {"low": low, "high": high} for key, (low, high) in RANGES.items()}
    whole, halved = (SearchFolder(options.work / f"halving-{name}") for name in ("off", "on"))
    for folder, prune in ((whole, False), (halved, "successive-halving")):
        file = write_experiment(
            options.work / "halving.yaml",
            data={"synthetic": FOOTAGE, "label_noise": NOISE},
            training={"steps": STEPS[-1]},
            strategies=[{"name": "spl-bc", "m": POWERS} | ranges],
            search={"trials": TRIALS, "seeds": 0, "sampler": "random", "prune": prune},
        )
        run_command(file, "--output", folder.path)
    trials, scores = whole.trials(), np.array([r.merit("ap50") for _, r in whole.finished()])
    guesses = {
        "a third as long": [r.merit("ap50") for _, r in halved.shortest_runs(halved.trials())],
        "cut off after half its paced epochs": [whole.curve(t.name)[2]["ap50"] for t in trials],
    }
    return {"whole runs": {"best": scores.max(), "median": np.median(scores)}} | {
        name: {
            "rank correlation": spearmanr(own, scores).statistic,
            "best whole run of the third that it keeps": scores[
                np.argsort(own)[-TRIALS // 3 :]
            ].max(),
        }
        for name, own in guesses.items()
    }

"""A long search of trials that train next to nothing, so that what remains is its own cost."""

from argparse import Namespace

import numpy as np

from benchmarks.measuring import run_command, write_experiment
from search.store.folder import SearchFolder

TRIALS, PARTS = 300, 6
FOOTAGE = {"train_clips": 2, "val_clips": 1, "test_clips": 1, "frames": 8, "size": [64, 64]}


def run(options: Namespace) -> dict:
    file = write_experiment(
        options.work / "trials.yaml",
        data={"synthetic": FOOTAGE},
        training={"prior_epochs": 1, "epochs": 1},
        strategies=[{"name": "spl-bc", "xi0": {"low": 0, "high": 1}, "m": {"low": 1, "high": 5}}],
        search={"trials": TRIALS, "seeds": 0},
    )
    folder = SearchFolder(options.work / "trials")
    timed = run_command(file, "--output", folder.path)
    ends = np.sort([folder.result_file(trial.name).stat().st_mtime for trial in folder.trials()])
    parts = np.split(ends, PARTS)
    return {
        "seconds": timed.seconds,
        "seconds a trial, by fifties": [np.diff(part).mean() for part in parts],
        "driver MB, by fifties": [np.interp(part[-1], *timed.memory.T) for part in parts],
        "seconds to close": timed.started + timed.seconds - ends[-1],
        "models kept": len(list(folder.path.glob("trials/*/model.json"))),
        "seconds to run again": run_command(file, "--output", folder.path).seconds,
    }

"""Trials of `fbod-nano` a minute on one GPU: one at a time, and with the card shared."""

from argparse import Namespace

import numpy as np

from benchmarks.measuring import run_command, write_experiment
from search.store.folder import SearchFolder

TRIALS = 32


def run(options: Namespace) -> dict:
    figures = {}
    for sharing in (1, 4, 8):
        file = write_experiment(
            options.work / "throughput.yaml",
            data={"path": options.data, "frame_step": 4},
            training={"steps": 600},
            strategies=[{"name": "spl-bc", "xi0": {"low": 0.1, "high": 0.9}}],
            search={"trials": TRIALS, "seeds": 0, "sampler": "random"},
            resources={"gpus": 1 / sharing},
        )
        folder = SearchFolder(options.work / f"shared-by-{sharing}")
        run_command(file, "--output", folder.path)
        ends = np.sort([folder.result_file(t.name).stat().st_mtime for t in folder.trials()])
        # Each worker's first trial also captures its graphs.
        figures[f"{sharing} at a time"] = 60 * (TRIALS - sharing) / (ends[-1] - ends[sharing - 1])
    return figures

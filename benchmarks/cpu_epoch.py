"""An epoch of the default recipe on the birds, here and in release 0.3.0."""

import subprocess
import sys
from argparse import Namespace

from benchmarks.measuring import released

# The difference of two trainings leaves their fixed costs out. The first fills the cache.
SCRIPT = """
import sys, time, torch, fbod
from dataclasses import replace
getattr(fbod, "prepare_process", lambda threads: torch.set_num_threads(threads))(1)
dataset = fbod.read_dataset(sys.argv[1])
clips = sorted(dataset.train + dataset.selection, key=lambda clip: clip.name)
dataset = replace(dataset, train=clips[:27], selection=[clips[-1].every(30)])
for epochs in (1, 1, 3):
    start = time.perf_counter()
    fbod.train(dataset, epochs=epochs)
    print(time.perf_counter() - start)
"""


def run(options: Namespace) -> dict:
    figures = {}
    for name, environment in {"now": None, "0.3.0": released(options.work)}.items():
        command = [sys.executable, "-P", "-c", SCRIPT, options.data]
        first, one, three = map(float, subprocess.check_output(command, env=environment).split())
        figures[name] = {"seconds an epoch": (three - one) / 2, "one, from an empty cache": first}
    return figures

"""From a search's command to its first training step, with the frames in the cache."""

import time
from argparse import Namespace
from statistics import median

import psutil

from benchmarks.measuring import COMMAND, write_experiment

# A model that notes its first step.
PLUG_IN = """
import pathlib, torch
from fbod.models import register_model
from fbod.models.compact import FbodNano

@register_model("noting")
class Noting(FbodNano):
    def loss(self, *arguments):
        pathlib.Path({mark!r}).touch()
        return super().loss(*arguments)
"""


def run(options: Namespace) -> dict:
    mark, times = options.work / "stepped", []
    (options.work / "noting.py").write_text(PLUG_IN.format(mark=str(mark)))
    sections = {"data": {"synthetic": {}}, "plugins": ["noting.py"], "model": "noting"}
    file = write_experiment(options.work / "start.yaml", **sections)
    for number in range(4):  # the first fills the cache
        mark.unlink(missing_ok=True)
        started = time.perf_counter()
        search = psutil.Popen([*COMMAND, file, "--output", options.work / f"start-{number}"])
        while not mark.exists() and search.poll() is None:
            time.sleep(0.01)
        times.append(time.perf_counter() - started)
        family = search.children(recursive=True)
        search.terminate()
        psutil.wait_procs([search, *family], 60)
    return {"seconds": median(times[1:]), "from an empty cache": times[0]}

"""Run benchmarks on an otherwise idle machine, and print each one's figures as JSON."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import torch

from fbod.runtime.process import prepare_process
from search.offline import stay_offline

ON_A_CPU = ["commands", "start", "overhead", "by_hand", "race", "wide", "detect", "cameras"]
ON_A_GPU = ["epoch", "throughput"]
ON_GENERATED_FOOTAGE = {
    *("by_hand", "commands", "faults", "hours", "overhead", "pool", "start", "step"),
    *("long_video", "transfer", "trials", "verdicts", "wide"),
}
ON_REAL_FOOTAGE = {
    *("accuracy", "cache", "cameras", "cpu_epoch", "detect", "epoch", "race", "repair"),
    *("site", "teaching", "throughput"),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    names = sorted(ON_GENERATED_FOOTAGE | ON_REAL_FOOTAGE)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(names)}")
    parser.add_argument("--data", type=Path, help="halmstad-birds, for those on real footage")
    parser.add_argument("--peer", help="a Python with Ultralytics installed")
    parser.add_argument("--work", type=Path, help="keep the files here; race reuses its peer's")
    options = parser.parse_args()
    chosen = options.names or (ON_A_GPU if torch.cuda.is_available() else ON_A_CPU)
    if unknown := set(chosen) - set(names):
        parser.error(f"no benchmark called {min(unknown)}")
    if options.data is None and (lacking := ON_REAL_FOOTAGE & set(chosen)):
        parser.error(f"{min(lacking)} needs --data")

    if len(chosen) > 1:  # a process each, so that none inherits another's memory or threads
        shared = [
            f"--{key}={value}" for key, value in vars(options).items() if value and key != "names"
        ]
        for name in chosen:
            subprocess.run([sys.executable, "-m", "benchmarks", name, *shared], check=True)
        return
    with tempfile.TemporaryDirectory() as scratch:
        options.work = (options.work or Path(scratch)).resolve()
        options.work.mkdir(parents=True, exist_ok=True)
        os.environ["FBOD_SEARCH_CACHE"] = str(options.work / "cache")
        stay_offline()
        prepare_process()
        figures = import_module(f"benchmarks.{chosen[0]}").run(options)
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}"))
    print(json.dumps({chosen[0]: rounded}, indent=1), flush=True)


if __name__ == "__main__":
    main()

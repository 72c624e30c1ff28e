"""The commands that should feel instant. Each figure is the median of three runs."""

from argparse import Namespace
from statistics import median

from benchmarks.measuring import run_command, write_experiment
from fbod.data.synthetic import Synthetic


def run(options: Namespace) -> dict:
    output, footage = options.work / "commands", Synthetic().folder()
    sections = {"data": {"path": footage}, "training": {"prior_epochs": 2, "epochs": 2}}
    good = write_experiment(options.work / "good.yaml", **sections, search={"seeds": 2})
    bad = write_experiment(options.work / "bad.yaml", **sections, strategies=["cpl_bc"])
    run_command(good, "--output", output)

    def timed(*arguments: object, status: int = 0) -> float:
        return median(run_command(*arguments, status=status).seconds for _ in range(3))

    return {
        "--help": timed("--help"),
        "a rejected file": timed(bad, status=2),
        "a finished search again": timed(good, "--output", output),
        "strategies": timed("strategies"),
        "report": timed("report", output),
        "evaluate": timed("evaluate", output / "best", footage),
    }

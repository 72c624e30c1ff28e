"""A search of 20 trials with shared priors and pruning, against the same with neither."""

from argparse import Namespace
from statistics import fmean, stdev

from benchmarks.measuring import run_command, write_experiment
from search.config.experiment import load_experiment
from search.results.search_results import SearchResults
from search.store.data import SearchData
from search.store.folder import SearchFolder
from search.store.manifest import Manifest

SEEDS = 3
LR = 0.01
# A prior is shared only at an equal rate, so a range too narrow to matter turns sharing off.
UNSHARED_LR = {"low": LR * (1 + 1e-9), "high": LR * (1 + 1e-6)}


def run(options: Namespace) -> dict:
    on, off = (
        search(options, "on", LR, prune=True),
        search(options, "off", UNSHARED_LR, prune=False),
    )
    return {"on": on, "off": off, "times sooner": off["seconds"] / on["seconds"]}


def search(options: Namespace, name: str, lr: object, prune: bool) -> dict:
    entry = {
        "name": "spl-bc",
        "xi0": {"low": 0.3, "high": 0.9},
        "e2": {"low": 0.3, "high": 1},
        "m": [1, 3],
    }
    file = write_experiment(
        options.work / f"{name}.yaml",
        data={"synthetic": {}},
        training={"prior_epochs": 6, "epochs": 12, "lr": lr, "augmentation": "light"},
        strategies=[entry],
        search={"trials": 20, "seeds": 0, "prune": prune, "metric": "ap"},
    )
    experiment = load_experiment(file)
    SearchData.read(experiment.data).prepare(experiment.crops)
    folder = SearchFolder(options.work / f"pruning-{name}")
    timed = run_command(file, "--output", folder.path)
    searched = SearchResults(folder, Manifest.read(folder)).finished
    last = max(folder.result_file(trial.name).stat().st_mtime for trial, _ in searched)

    run_command(file, "--output", folder.path, "--set", f"search.seeds={SEEDS}")
    reruns = SearchResults(folder, Manifest.read(folder)).entries[0].values("test", "ap")
    return {
        "seconds": timed.seconds,
        "seconds until the last trial ended": last - timed.started,
        "pruned": sum(result.status == "pruned" for _, result in searched),
        "winner's test ap on fresh seeds": {"mean": fmean(reruns), "sd": stdev(reruns)},
    }

"""A search against what a user would write: Ray Tune, Optuna's TPE and ASHA around `fbod.train`."""

import time
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from statistics import fmean
from typing import Any

import fbod
from benchmarks.measuring import run_command, write_experiment
from fbod.data.label_noise import LabelNoise
from fbod.synthetic.dataset import Synthetic
from search.results.search_results import SearchResults
from search.store.folder import SearchFolder
from search.store.manifest import Manifest
from search.tune.session import local_ray
from search.worker.resources import Machine, TrialResources
from strategies import make_strategy

SEARCH_SEEDS, FRESH_SEEDS = range(3), range(100, 102)
TRIALS = 18
STEPS = 80, 240, 720  # the rungs of both
FOOTAGE, NOISE = {"test_clips": 24, "wrong_labels": 0}, {"jitter": 0.5, "drop": 0.2, "add": 0.2}
RANGES = {"xi0": (0.1, 0.9), "e2": (0.3, 1.0), "floor": (0.0, 1.0)}
POWERS, RATES = [1, 2, 3, 5], [0.001, 0.003, 0.01, 0.03]


def run(options: Namespace) -> dict:
    dataset()  # neither side pays for drawing the footage
    # A process each: it keeps the token of its first Ray.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        found = {"by hand": list(pool.map(by_hand, SEARCH_SEEDS))}
    found["fbod-search"] = [searched(options, seed) for seed in SEARCH_SEEDS]
    with ProcessPoolExecutor(Machine.here().cores, get_context("spawn")) as pool:
        reruns = [
            (each, [pool.submit(tested, each["setting"], seed) for seed in FRESH_SEEDS])
            for own in found.values()
            for each in own
        ]
        for each, scores in reruns:
            each["test ap50 on fresh seeds"] = fmean(score.result() for score in scores)
    return {
        name: {key: [each[key] for each in own] for key in own[0]} for name, own in found.items()
    }


@cache
def dataset() -> fbod.Dataset:
    fbod.prepare_process(threads=1)
    read = fbod.read_dataset(Synthetic(**FOOTAGE).folder())
    return replace(read, train=list(map(LabelNoise(**NOISE).spoil, read.train)))


def trained(setting: dict[str, Any], steps: int, seed: int) -> fbod.TrainedModel:
    strategy = make_strategy("spl-bc", **{key: setting[key] for key in (*RANGES, "m")})
    return fbod.train(dataset(), strategy=strategy, steps=steps, lr=setting["lr"], seed=seed)


def tested(setting: dict[str, Any], seed: int) -> float:
    return trained(setting, STEPS[-1], seed).evaluate(dataset().test)["ap50"]


def by_hand(seed: int) -> dict:
    """`fbod.train` reports nothing on its way, so each of ASHA's rungs is a training of its own."""
    started, cores = time.time(), Machine.here().cores
    with local_ray(TrialResources(cpus=1, gpus=0, slots=cores)) as scratch:
        from ray import tune
        from ray.tune.search.optuna import OptunaSearch

        def objective(setting: dict[str, Any]) -> None:
            from benchmarks.by_hand import dataset, trained

            for steps in STEPS:
                score = trained(setting, steps, seed).evaluate(dataset().selection)["ap50"]
                tune.report({"ap50": score, "steps": steps})

        space = {key: tune.uniform(*ends) for key, ends in RANGES.items()}
        halving = tune.schedulers.ASHAScheduler(
            time_attr="steps", max_t=STEPS[-1], grace_period=STEPS[0], reduction_factor=3
        )
        results = tune.Tuner(
            objective,
            param_space=space | {"m": tune.choice(POWERS), "lr": tune.choice(RATES)},
            tune_config=tune.TuneConfig(
                metric="ap50",
                mode="max",
                search_alg=OptunaSearch(seed=seed),
                scheduler=halving,
                num_samples=TRIALS,
                max_concurrent_trials=cores,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=str(scratch), verbose=0),
        ).fit()
        whole = [each.metrics for each in results if each.metrics["steps"] == STEPS[-1]]
    best = max(whole, key=lambda metrics: metrics["ap50"])
    seconds = {"seconds to its best": best["timestamp"] - started, "seconds": time.time() - started}
    return {"setting": best["config"]} | seconds


def searched(options: Namespace, seed: int) -> dict:
    ranges = {key: {"low": low, "high": high} for key, (low, high) in RANGES.items()}
    halving = {"name": "successive-halving", "min_resource": STEPS[0]}
    file = write_experiment(
        options.work / "by-hand.yaml",
        data={"synthetic": FOOTAGE, "label_noise": NOISE},
        training={"steps": STEPS[-1], "lr": RATES},
        strategies=[{"name": "spl-bc", "m": POWERS} | ranges],
        search={"trials": TRIALS, "seeds": 0, "seed": seed, "prune": halving},
    )
    folder = SearchFolder(options.work / f"by-hand-{seed}")
    timed = run_command(file, "--output", folder.path)
    trial = SearchResults(folder, Manifest.read(folder)).winner[0]
    return {
        "setting": trial.setting.parameters | {"lr": trial.setting.recipe.lr},
        "seconds to its best": folder.result_file(trial.name).stat().st_mtime - timed.started,
        "seconds": timed.seconds,
    }

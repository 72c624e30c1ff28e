"""What Ray, Optuna, MLflow, checkpoints and the report add to 24 trials of about ten seconds."""

import multiprocessing
import time
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from benchmarks.measuring import run_command, write_experiment
from fbod.batching.frameset import FrameSet
from fbod.evaluation.evaluate import evaluate
from fbod.runtime.device import best_device
from fbod.runtime.process import prepare_process
from fbod.training.trainer import Prior, Trainer
from search.config.experiment import load_experiment
from search.config.setting import Setting
from search.store.data import SearchData
from search.store.folder import SearchFolder
from search.worker.resources import Machine, allocate
from search.worker.stages import curve_frames

TRIALS = 24


def run(options: Namespace) -> dict:
    file = write_experiment(
        options.work / "overhead.yaml",
        data={"synthetic": {}},
        training={"prior_epochs": 1, "epochs": 8, "augmentation": "light"},
        strategies=[{"name": "spl-bc", "xi0": {"low": 0.1, "high": 0.6}, "m": [1, 2, 3]}],
        search={"trials": TRIALS, "seeds": 0},
    )
    experiment, folder = load_experiment(file), SearchFolder(options.work / "overhead")
    data = SearchData.read(experiment.data)
    resources = allocate(experiment, [Machine.here()], data.size)
    data.prepare(experiment.crops)

    search = run_command(file, "--output", folder.path)
    trials = folder.trials()
    ends = [folder.result_file(trial.name).stat().st_mtime for trial in trials]
    first_start = min(
        end - folder.result(t.name).seconds for t, end in zip(trials, ends, strict=True)
    )
    (prior,) = folder.path.glob("priors/*")
    prior_seconds = folder.result(f"priors/{prior.name}").seconds

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(resources.slots, context, prepare_process, [resources.cpus]) as pool:
        spans = list(pool.map(train_directly, [file] * TRIALS, [trial.setting for trial in trials]))
    direct = max(end for _, end in spans) - min(start for start, _ in spans)
    searching, closing = max(ends) - first_start, search.started + search.seconds - max(ends)
    return {
        "seconds to start": first_start - prior_seconds - search.started,
        "seconds a trial, directly": direct * resources.slots / TRIALS,
        "seconds for all trials, directly": direct,
        "seconds for all trials, in the search": searching,
        "seconds to close: winner's test, report, shutdown": closing,
        "overhead while trials run": searching / direct - 1,
        "overhead with closing": (searching + closing) / direct - 1,
    }


def train_directly(file: Path, setting: Setting) -> tuple[float, float]:
    """Do a trial's training and evaluation, writing nothing. Return when it began and ended."""
    trainer, prior, selection = prepared(file)
    start, recipe = time.time(), setting.recipe
    stage = trainer.paced_stage(
        recipe.epochs, 0, setting.make_strategy(), [prior], trainer.frames.grades
    )
    for _ in trainer.run(stage, recipe):
        evaluate(trainer.peers(1), selection, curve_frames(len(trainer.frames)))[0].metrics()
    evaluate(trainer.peers(1), selection)[0].metrics()
    return start, time.time()


@cache
def prepared(file: Path) -> tuple[Trainer, Prior, FrameSet]:
    experiment = load_experiment(file)
    data, setting = SearchData.read(experiment.data), experiment.corners["spl-bc"][0]
    trainer = Trainer(data.frames("train"), setting.model, setting.recipe, best_device())
    stage = trainer.prior_stage(setting.recipe.prior_epochs, seed=0, peer=0)
    list(trainer.run(stage, setting.recipe))
    return trainer, trainer.finish_prior(stage), data.frames("selection")

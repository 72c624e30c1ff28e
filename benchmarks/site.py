"""The default detector on the Halmstad test clips: birds, drones, and all four classes."""

import os
import time
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import fbod
from fbod.evaluation.detection import detect
from fbod.evaluation.evaluate import truth_of
from fbod.evaluation.event_figures import event_figures
from fbod.evaluation.metrics import Matches
from fbod.labels.clip import Clip

SEEDS = range(3)
SETS = ("birds", "drones", "aircraft")
TEST_STEP = 3
FOUR_CLASS_STEP = 3  # of the training frames, so that it takes as long as the birds alone


def run(options: Namespace) -> dict:
    together = options.work / "four"
    together.mkdir(exist_ok=True)
    for name in SETS:
        if not (together / name).exists():
            (together / name).symlink_to(options.data.resolve().with_name(f"halmstad-{name}"))
    folders = {"birds": together / "birds", "drones": together / "drones", "four": together}
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as pool:
        runs = {
            f"{name}, seed {seed}": pool.submit(measure, folder, seed, options.work)
            for seed in SEEDS
            for name, folder in folders.items()
        }
        return {name: each.result() for name, each in runs.items()}


def measure(folder: Path, seed: int, work: Path) -> dict:
    fbod.prepare_process(threads=1)
    dataset, started = fbod.read_dataset(folder), time.perf_counter()
    if not (home := work / f"{folder.name}-{seed}").exists():
        step = FOUR_CLASS_STEP if dataset.names[1:] else 1
        fbod.train(dataset.every(step), seed=seed).save(home)
    figures, model = {"seconds": time.perf_counter() - started}, fbod.load_model(home)
    clips = [clip.every(TEST_STEP) for clip in dataset.test]
    matches, found = tested(model, clips)
    figures |= {"ap50": matches.metrics()["ap50"], "threshold": model.threshold}
    figures |= matches.at_threshold(model.threshold)
    figures |= {
        f"ap50 of {name}": matches.of_class(number).metrics()["ap50"]
        for number, name in enumerate(model.names)
    }
    if matches.fdr_and_recall(0)[0, 1] >= 0.9:
        figures["fdr at recall 0.9"] = matches.fdr_and_recall(matches.cut_for_recall(0.9))[0, 0]
    # The events of birds and drones only.
    frames, runner = model.frames(clips), model.runner()
    wanted = [
        number for number, clip in enumerate(clips) if "aircraft" not in str(clip.footage.path)
    ]
    found = found[np.isin(frames.window_clips[found["window"]], wanted)]
    found["window"] -= frames.window_clips.searchsorted(wanted[0])
    own = model.frames([clips[number] for number in wanted])
    figures |= event_figures(found[found["score"] > model.threshold], own, runner, model.names)
    print(folder.name, seed, figures, flush=True)
    return figures


def tested(model: fbod.TrainedModel, clips: list[Clip]) -> tuple[Matches, np.ndarray]:
    frames = model.frames(clips)
    windows = np.arange(len(frames))
    (found,) = detect([model.runner()], frames, windows)
    return Matches.of(found, truth_of(frames, windows)), found

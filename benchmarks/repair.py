"""`cpl-repair` against plain training on real footage, with good labels, poor ones and few."""

import logging
import os
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import fbod
from fbod.data.label_noise import LabelNoise
from fbod.evaluation.evaluate import evaluate
from search.results.intervals import Family, clip_repeats
from strategies import make_strategy

SEEDS = range(1, 6)
SIZE, FRAME_STEP, TEST_STEP = (320, 256), 5, 7
TRAINING = {"steps": 1500, "crop": 64}
NOISES = {
    "clean": LabelNoise(),
    "loose": LabelNoise(jitter=1),
    "all errors": LabelNoise(jitter=1, drop=0.4, add=0.4, along_tracks=True),
    "40 frames": LabelNoise(),
}
BASELINE = "all-samples"


def run(options: Namespace) -> dict:
    """`halmstad-drones` is taken from beside the birds. `--work` keeps each run's figures."""
    cases = [
        (data, labels) for data in options.data.parent.glob("halmstad-[bd]*") for labels in NOISES
    ]
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as pool:
        runs = {
            (*case, name): [pool.submit(measure, options.work, *case, name, seed) for seed in SEEDS]
            for case in cases
            for name in (BASELINE, "cpl-repair")
        }
        figures = {key: np.array([each.result() for each in own]) for key, own in runs.items()}
    return {
        f"{data.name}, {labels}": compared(
            figures[data, labels, "cpl-repair"], figures[data, labels, BASELINE], data
        )
        for data, labels in cases
    }


def measure(work: Path, data: Path, labels: str, strategy: str, seed: int) -> np.ndarray:
    """Return the peers' mean test AP50: as measured, and then on each resample of the clips."""
    if not (path := work / f"{data.name} {labels} {strategy} {seed}.npy").exists():
        fbod.prepare_process(threads=1)
        logging.getLogger("fbod").setLevel(logging.ERROR)
        dataset = fbod.read_dataset(data)
        dataset = replace(dataset, train=list(map(NOISES[labels].spoil, dataset.train)))
        dataset = dataset.every(FRAME_STEP)
        dataset = dataset.labelled_only_in(40) if labels == "40 frames" else dataset
        dataset = replace(dataset, selection=dataset.selection[:1])  # AP50 needs no threshold
        prior = "painted" if labels == "40 frames" and strategy != BASELINE else "all"
        model = fbod.train(
            dataset, strategy=make_strategy(strategy), size=SIZE, prior=prior, seed=seed, **TRAINING
        )
        peers = [model.runner(peer=peer) for peer in range(len(model.peers))]
        found = evaluate(peers, model.frames([clip.every(TEST_STEP) for clip in dataset.test]))
        repeats = clip_repeats(len(dataset.test))
        np.save(path, np.mean([each.metric("ap50", "standard", repeats) for each in found], 0))
    return np.load(path)


def compared(own: np.ndarray, baseline: np.ndarray, data: Path) -> dict:
    (gain,) = Family(clips=len(fbod.read_dataset(data).test)).intervals([(own - baseline).T])
    means = {BASELINE: baseline[:, 0].mean(), "cpl-repair": own[:, 0].mean()}
    return means | {"low": gain.low, "high": gain.high, "verdict": gain.verdict()}

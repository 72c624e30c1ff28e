"""The video models on the test clips of `halmstad-birds`, and what its loose labels allow."""

import os
import time
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import torch

import fbod
from fbod.batching.frameset import FrameSet
from fbod.evaluation.evaluate import truth_of
from fbod.evaluation.metrics import Matches
from fbod.inference.nms import DETECTION

SEEDS = range(3)
GPU = torch.cuda.is_available()
# On a CPU, each gets up to about ten minutes of one core.
ON_A_CPU = {
    "fbod-small": {"epochs": 15, "crop": 96, "batch_size": 16},
    "fbod-net": {"epochs": 1, "crop": 96, "lr": 5e-4, "lr_schedule": "cosine"},
    "fbod-nano": {"epochs": 27},
}
ON_A_GPU = {"fbod-small": {"epochs": 100}, "fbod-net": {"epochs": 20, "crop": 128, "lr": 5e-4}}
# On a core `fbod-net` takes two seconds a frame, so it sees every n-th of these clips' frames.
TRAIN_STEP, SELECTION_STEP, TEST_STEP = 3, 300, 36


def run(options: Namespace) -> dict:
    with ProcessPoolExecutor(1 if GPU else os.cpu_count(), get_context("spawn")) as pool:
        runs = {
            f"{model}, seed {seed}": pool.submit(measure, options.data, model, seed, training)
            for model, training in (ON_A_GPU if GPU else ON_A_CPU).items()
            for seed in SEEDS
        }
        runs["the labels' cap"] = pool.submit(label_cap, fbod.read_dataset(options.data))
        return {name: each.result() for name, each in runs.items()}


def measure(data: Path, name: str, seed: int, training: dict) -> dict:
    fbod.prepare_process(threads=1)
    dataset, slow = fbod.read_dataset(data), name == "fbod-net" and not GPU
    if slow:
        selection = [clip.every(SELECTION_STEP) for clip in dataset.selection]
        dataset = replace(dataset.every(TRAIN_STEP), selection=selection)
    started = time.perf_counter()
    model = fbod.train(dataset, name, seed=seed, **training)
    figures = {"seconds": time.perf_counter() - started}
    sample = [clip.every(TEST_STEP) for clip in dataset.test]
    figures["ap50 on the sample"] = model.evaluate(sample)["ap50"]
    if not slow:
        matches = model.matches(dataset.test)
        figures["ap50"], figures["threshold"] = matches.metrics()["ap50"], model.threshold
        figures["fdr"], figures["recall"] = matches.fdr_and_recall(model.threshold)[0].tolist()
    print(name, seed, figures, flush=True)
    return figures


def label_cap(dataset: fbod.Dataset) -> dict:
    """An oracle that finds every bird and nothing else, and draws the usual box around it.

    A bird is the spot in its label that differs most from its surroundings.
    """
    sides = np.concatenate([c.boxes["corners"] for c in dataset.train]) @ np.kron(
        [[-1], [1]], np.eye(2)
    )
    half, found = np.median(sides, axis=0) / 2, []
    clips = [clip.every(5) for clip in dataset.test]
    shown = (
        (clip, frame, image)
        for clip in clips
        for frame, image in zip(clip.frames, clip.footage.read(clip.frames), strict=True)
    )
    for window, (clip, frame, image) in enumerate(shown):
        grey = image.mean(2, dtype=np.float32)
        contrast = np.abs(cv2.GaussianBlur(grey, (0, 0), 1.5) - cv2.GaussianBlur(grey, (0, 0), 6))
        for x1, y1, x2, y2 in clip.boxes["corners"][clip.boxes["frame"] == frame].astype(int):
            spot = np.add(
                cv2.minMaxLoc(contrast[y1 : y2 + 1, x1 : x2 + 1])[3], (x1 + 0.5, y1 + 0.5)
            )
            found.append((window, (*(spot - half), *(spot + half)), 1.0, 0))
    records = np.array(found, DETECTION)
    records["score"] = np.random.default_rng(0).uniform(0.5, 1, len(records))
    frames = FrameSet(clips, (32, 32))  # only its numbering is used
    matches = Matches.of(records, truth_of(frames, np.arange(len(frames))))
    return {
        "ap50": matches.metrics()["ap50"],
        "share above IoU 0.5": matches.records["true_voc"].mean(),
    }

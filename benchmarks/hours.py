"""Disk, and the memory that an epoch's batches take, for hours of labelled 1080p video."""

import shutil
from argparse import Namespace
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
import torch

import fbod
from fbod.data.dataset import MAX_TRAINING_FRAMES
from fbod.media.video import open_writer
from fbod.runtime.threads import repeating
from fbod.storage.spreadsheets import csv_rows
from fbod.synthetic.scenes import Scene
from fbod.training.data import TrainingData
from fbod.training.loader import BatchLoader

SOURCE, SIZE, RATE, MINUTES = (1920, 1080), (672, 384), 25, 60


def run(options: Namespace) -> dict:
    """Longer data sets repeat the hour's clips: their bytes all count, but are decoded once."""
    if not (folder := options.work / "hour").exists():
        write_an_hour(folder)
    hour, figures = fbod.read_dataset(folder), {}
    for hours in (1, 10, 20):
        dataset = replace(hour, train=hour.train * hours).at_most(MAX_TRAINING_FRAMES)
        figures[f"{hours} h"] = measure(TrainingData(dataset, SIZE))
    return figures


def measure(data: TrainingData) -> dict:
    model, frames, held = fbod.ModelSpec("fbod-nano"), data.frames("train"), []
    recipe, process = model.meta_model().recipe, psutil.Process()
    with repeating(lambda: held.append((now := process.memory_info()).rss - now.shared), 0.2):
        loader = BatchLoader(frames, recipe, model.meta_model().context, torch.device("cpu"))
        batches = sum(1 for _ in loader.epoch(seed=0))
    return {
        "training frames": len(frames),
        "GB of cache": frames.store(recipe.crop).pixels.bytes / 1e9,
        "GB of memory, mapped files aside": max(held) / 1e9,
        "batches": batches,
    }


def write_an_hour(folder: Path) -> None:
    """One generated minute, in files that differ by their padding. Every frame has a box."""
    folder.mkdir()
    scene, length = Scene(SOURCE, 1, np.random.default_rng(0)), 60 * RATE
    images = [scene.render(frame)[0] for frame in range(10)]
    video, boxes = open_writer(folder / "0.mp4", RATE, SOURCE), []
    for frame, image in enumerate(islice(cycle(images + images[::-1]), length)):
        x, y, image = 100 + frame * 6 % 1700, 100 + frame % 500, image.copy()
        image[y : y + 20, x : x + 30] = 0
        video.write(image)
        boxes.append((frame, x, y, x + 30, y + 20))
    video.release()
    with csv_rows(folder / "labels.csv", ["video", "frame", "x1", "y1", "x2", "y2"]) as write:
        for minute in range(MINUTES):
            if minute:
                with shutil.copy(folder / "0.mp4", folder / f"{minute}.mp4").open("ab") as file:
                    file.write((8 + minute).to_bytes(4) + b"free" + bytes(minute))
            for box in boxes:
                write([f"{minute}.mp4", *box])

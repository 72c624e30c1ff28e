"""A CPL-BC epoch of `fbod-net` on a GPU: both peers' scoring and training, and the Arrow table."""

import multiprocessing
import threading
import time
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

import torch

import fbod
from benchmarks.measuring import forget
from fbod.batching import pixels
from fbod.batching.frameset import FrameSet
from fbod.storage.formats import write_table
from fbod.training.trainer import Prior, Trainer
from strategies import make_strategy

SIZE = (672, 384)
AUTHORS_MS = 306
CLIPS = 2
TIMED_EPOCHS = 2


def run(options: Namespace) -> dict:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
        return {
            name: fresh.submit(measure, options.data, options.work, compile).result()
            for name, compile in (("compiled", True), ("not compiled", False))
        }


def measure(data: Path, work: Path, compile: bool) -> dict:
    chosen = fbod.read_dataset(data).train[:CLIPS]
    frames = FrameSet(chosen, SIZE)
    recipe = fbod.Recipe(compile=compile)
    trainer = Trainer(frames, fbod.ModelSpec("fbod-net"), recipe, torch.device("cuda"))
    priors = [
        Prior(trainer.model.build(seed).state_dict(), torch.ones(2, len(frames.boxes)))
        for seed in range(2)
    ]

    def epochs(own: Trainer, count: int, before=lambda: None, **changes) -> list[float]:
        """Return milliseconds a window. Epoch 0 is skipped: it has its scores from the prior."""
        stage = own.paced_stage(1 + count, 0, make_strategy("cpl-bc"), priors, frames.grades)
        loop, times = own.run(stage, replace(recipe, **changes), first_epoch=1), []
        for _ in range(count):
            before()
            start = time.perf_counter()
            write_table(work / "epoch.arrow", stage.box_weights.table(next(loop).number))
            times.append((time.perf_counter() - start) * 1000 / len(frames))
        return times

    first, *steady = epochs(trainer, 1 + TIMED_EPOCHS)
    resident = median(steady)
    memory = torch.cuda.memory_reserved() - frames.stores.whole.pixels.bytes

    pixels.GPU_WORKING_BYTES = 2**50  # as if the card were full, so that the product streams
    streamed = trainer.on(FrameSet(chosen, SIZE))
    from_ram = median(epochs(streamed, TIMED_EPOCHS))
    return {
        "windows": len(frames),
        "ms a window": resident,
        "times the authors' speed": AUTHORS_MS / resident,
        "warm-up seconds": (first - resident) * len(frames) / 1000,
        "working GiB": memory / 2**30,
        "streamed from RAM, share of that speed": resident / from_ram,
        "streamed from disk, share of that speed": resident / from_disk(streamed, epochs),
    }


def from_disk(trainer: Trainer, epochs) -> float:
    """Time an epoch in which the page cache keeps forgetting the frames."""
    frames, stop = trainer.frames, threading.Event()

    def keep_forgetting() -> None:
        while not stop.wait(0.25):
            forget(frames.stores.whole.pixels)

    thread = threading.Thread(target=keep_forgetting)
    thread.start()
    try:
        return epochs(trainer, 1, before=lambda: time.sleep(0.5))[0]
    finally:
        stop.set()
        thread.join()

"""Each feature at a usual size and at ten times that, to see how time and memory grow."""

import multiprocessing
import resource
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch

import fbod
from benchmarks.measuring import seconds
from fbod.batching.frameset import FrameSet
from fbod.evaluation.evaluate import evaluate
from fbod.storage.formats import write_table
from fbod.synthetic.dataset import Synthetic
from fbod.training.trainer import Trainer
from strategies import make_strategy

FEW = Synthetic(train_clips=2, val_clips=1, test_clips=1)
# The footage, the size that it is fitted into, and how many times its training clips are linked.
SHAPES = {
    "25,000 frames": (replace(FEW, frames=500, size=(64, 64), birds=1), (32, 32), 25),
    "250,000 frames": (replace(FEW, frames=500, size=(64, 64), birds=1), (32, 32), 250),
    "20 boxes a frame": (replace(FEW, size=(672, 384), birds=20), (672, 384), 16),
    "200 boxes a frame": (replace(FEW, size=(672, 384), birds=200), (672, 384), 16),
    "720p": (replace(FEW, frames=12, size=(1280, 720)), (672, 384), 16),
    "4K": (replace(FEW, frames=12, size=(3840, 2160)), (672, 384), 16),
}


def run(options: Namespace) -> dict:
    figures = {}
    for name, (footage, size, copies) in SHAPES.items():
        folder = multiplied(footage.folder(), options.work / name, copies)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            figures[name] = fresh.submit(time_features, folder, size).result()
        print(name, figures[name], flush=True)
    return figures


def multiplied(source: Path, target: Path, copies: int) -> Path:
    """Link the training clips under many names, which spares generating and storing them."""
    for path in source.glob("*/*/*"):
        folder = target / path.parent.relative_to(source)
        folder.mkdir(parents=True, exist_ok=True)
        for copy in range(copies if folder.name == "train" else 1):
            (folder / f"{copy}-{path.name}").hardlink_to(path)
    return target


def time_features(folder: Path, size: tuple[int, int]) -> dict:
    """Return seconds, through the Python API."""
    figures, made = {}, {}

    def timed(name: str, action):
        figures[name] = seconds(lambda: made.update({name: action()}))
        return made[name]

    dataset = timed("labels", lambda: fbod.read_dataset(folder))
    frames = FrameSet(dataset.train, size)
    model = fbod.ModelSpec("fbod-nano")
    recipe = replace(model.meta_model().recipe, batch_size=16 if len(frames) < 1000 else 256)
    store = timed("decode", lambda: frames.store(recipe.crop))
    trainer = Trainer(frames, model, recipe, torch.device("cpu"))
    stage = trainer.prior_stage(1, seed=0, peer=0)
    timed("epoch", lambda: list(trainer.run(stage, recipe)))
    prior = timed("scoring", lambda: trainer.finish_prior(stage))
    timed("evaluation", lambda: evaluate(trainer.peers(1), frames)[0].metrics())
    box_weights = trainer.paced_stage(
        1, 0, make_strategy("cpl-bc"), [prior] * 2, frames.grades
    ).box_weights
    timed("Arrow", lambda: write_table(folder / "table.arrow", box_weights.table(0)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - store.pixels.bytes
    counts = {"frames": len(frames), "most boxes": frames.most_boxes}
    return counts | figures | {"peak MB, frame cache aside": peak / 1e6}

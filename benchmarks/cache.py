"""The frame cache: its size, and an epoch from a cold disk against a warm one."""

from argparse import Namespace
from statistics import median

import torch

import fbod
from benchmarks.measuring import forget, seconds
from fbod.data.sizing import default_size
from fbod.training.data import TrainingData
from fbod.training.trainer import Trainer

ROUNDS = 3


def run(options: Namespace) -> dict:
    dataset = fbod.read_dataset(options.data)
    frames = TrainingData(dataset, default_size(dataset.train)).frames("train")
    model = fbod.ModelSpec("fbod-nano")
    recipe = model.meta_model().recipe
    decoding = seconds(lambda: frames.store(recipe.crop))
    pixels, trainer = (
        frames.store(recipe.crop).pixels,
        Trainer(frames, model, recipe, torch.device("cpu")),
    )

    def epoch(cold: bool) -> float:
        if cold:
            forget(pixels)
        return seconds(lambda: list(trainer.run(trainer.prior_stage(1, 0, 0), recipe)))

    epoch(cold=False)
    cold, warm = map(
        median, zip(*((epoch(True), epoch(False)) for _ in range(ROUNDS)), strict=True)
    )
    return {
        "windows": len(frames),
        "MB": pixels.bytes / 1e6,
        "seconds to decode": decoding,
        "seconds an epoch, cold and warm": [cold, warm],
    }

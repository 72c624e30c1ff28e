"""A whole CPU training step, from the frame cache to the optimizer, against the bare network's."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np
import torch

import fbod
from benchmarks.measuring import seconds
from fbod.batching.frameset import FrameSet
from fbod.synthetic.dataset import Synthetic
from fbod.training.loader import BatchLoader
from fbod.training.trainer import Trainer

SIZE = (672, 384)
CPU = torch.device("cpu")
# Model, crop, batch size, and steps to a timing.
CASES = [
    ("fbod-nano", None, 8, 4),
    ("fbod-small", None, 8, 2),
    ("fbod-net", None, 2, 1),
    ("fbod-nano", 64, 16, 16),
    ("fbod-small", 128, 32, 4),
    ("fbod-net", 128, 8, 1),
]
ROUNDS = 5


def run(options: Namespace) -> dict:
    footage = Synthetic(train_clips=8, val_clips=1, test_clips=1, frames=32, size=SIZE)
    frames = FrameSet(fbod.read_dataset(footage.folder()).train, SIZE)
    return {f"{case[0]}, crop {case[1]}, batch {case[2]}": compare(frames, *case) for case in CASES}


def compare(frames: FrameSet, name: str, crop: int | None, batch_size: int, steps: int) -> dict:
    model, frames = fbod.ModelSpec(name), frames.part(np.arange(steps * batch_size))
    recipe = replace(model.meta_model().recipe, crop=crop, batch_size=batch_size)
    trainer = Trainer(frames, model, recipe, CPU)
    epochs = trainer.run(trainer.prior_stage(1 + ROUNDS, seed=0, peer=0), recipe)
    detector = model.build().to(memory_format=torch.channels_last)
    batch, _ = next(BatchLoader(frames, recipe, detector.context, CPU).epoch(0))

    def bare() -> None:
        """From ready uint8 windows, through the network and back."""
        for _ in range(steps):
            detector.zero_grad()
            sum(part.mean() for part in detector(detector.encode(batch.windows))[:2]).backward()

    # Taking turns spreads the machine's moods over both. The first round warms up.
    rounds = [(seconds(partial(next, epochs)), seconds(bare)) for _ in range(1 + ROUNDS)][1:]
    whole, alone = (median(times) / steps * 1000 for times in zip(*rounds, strict=True))
    return {"whole ms": whole, "bare ms": alone, "ratio": whole / alone}

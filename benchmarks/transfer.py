"""The default recipe beside two others, on generated fixed, panning and infrared footage."""

from argparse import Namespace
from dataclasses import replace
from statistics import fmean

import fbod
from fbod.synthetic.dataset import Synthetic

FIXED = Synthetic(train_clips=20, val_clips=2, test_clips=8)
PANNING, INFRARED = replace(FIXED, pan=3), replace(FIXED, infrared=True)
CASES = {
    "fixed": (FIXED, FIXED, PANNING),
    "panning": (PANNING, PANNING),
    "infrared": (INFRARED, INFRARED),
}


def run(options: Namespace) -> dict:
    figures = {}
    for name, (training, *tests) in CASES.items():
        dataset = fbod.read_dataset(training.folder())
        for augmentation in ("upright", "rich", "light"):
            models = [
                fbod.train(dataset, seed=s, epochs=25, augmentation=augmentation) for s in (0, 1)
            ]
            for test in tests:
                clips = fbod.read_dataset(test.folder()).test
                results = [model.evaluate(clips) for model in models]
                key = f"{name}{' on panning' * (test != training)}, {augmentation}"
                figures[key] = {k: fmean(result[k] for result in results) for k in ("ap50", "ap")}
    return figures

"""The commands that take raw video, on one file of six minutes and one of an hour."""

from argparse import Namespace
from itertools import cycle, islice

import numpy as np

import fbod
from benchmarks.measuring import run_command
from fbod.media.video import open_writer
from fbod.synthetic.dataset import Synthetic
from fbod.synthetic.scenes import Scene

SIZE, RATE = (192, 128), 25


def run(options: Namespace) -> dict:
    model, figures = options.work / "generated", {}
    fbod.train(fbod.read_dataset(Synthetic().folder()), steps=400).save(model)
    scenes = (Scene(SIZE, 3, np.random.default_rng(seed)) for seed in range(10))
    images = [scene.render(frame)[0] for scene in scenes for frame in range(2 * RATE)]
    for minutes in (6, 60):
        (work := options.work / f"{minutes}-minutes").mkdir()
        writer = open_writer(video := work / "video.mp4", RATE, SIZE)
        for image in islice(cycle(images), minutes * 60 * RATE):
            writer.write(image)
        writer.release()
        commands = {
            "detect": [model, video, "--events", work / "events", "--output", work / "found.csv"],
            "review": [model, video, "--output", work / "review.html"],
            "select": [model, video, "--count", 50, "--step", 5, "--output", work / "next.csv"],
            "bootstrap": [video, "--box", 15, "--steps", 200, "--output", work / "first"],
        }
        for name, arguments in commands.items():
            timed = run_command(name, *arguments)
            figures[f"{name}, {minutes} minutes"] = {"s": timed.seconds, "MB": timed.driver_mb}
            print(name, minutes, timed.seconds, timed.driver_mb, flush=True)
    return figures

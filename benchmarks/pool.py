"""Scoring a pool for `select` and in a search, against the network's bare forward passes."""

import os
from argparse import Namespace
from statistics import median

import cv2
import numpy as np
import torch

import fbod
from benchmarks.measuring import run_command, seconds
from fbod.active.cycles import assess
from fbod.active.uncertainty import Uncertainty
from fbod.batching.frameset import FrameSet
from fbod.batching.views import whole_frames
from fbod.diagnostics import Diagnostics
from fbod.inference.windows import all_windows
from fbod.runtime.threads import prefetched
from fbod.synthetic.dataset import Synthetic
from strategies import make_strategy

LIGHT = {"weights": None, "backbone": "mobilenetv3_large_100", "width": 48, "depth": 2}
# A model, its size and classes, and the frames that are timed.
CASES = {
    "retinanet, light": (fbod.ModelSpec("retinanet", LIGHT), (256, 192), 3, 128),
    "retinanet, resnet18": (
        fbod.ModelSpec("retinanet", {"weights": None, "backbone": "resnet18"}), (512, 384), 20, 4,
    ),
    "fbod-nano": (fbod.ModelSpec("fbod-nano"), (480, 384), 1, 128),
}  # fmt: skip
ROUNDS = 3


def run(options: Namespace) -> dict:
    footage = Synthetic(train_clips=2, val_clips=1, test_clips=1, frames=64, size=(640, 480))
    clips = fbod.read_dataset(footage.folder()).train
    images = [image for *_, image in clips[0].footage.play()]
    models = {name: twin_headed(*case[:3]) for name, case in CASES.items()}
    figures = {
        name: compare(models[name], clips, pool_of(options, images, case[3]), case[3])
        for name, case in CASES.items()
    }
    small = twin_headed(fbod.ModelSpec("fbod-nano"), (256, 192), 1)
    small.save(options.work / "model")
    for count in (1000, 10_000):
        pool, table = pool_of(options, images, count), options.work / "next.csv"
        timed = run_command(
            "select", options.work / "model", pool, "--count", 50, "--output", table
        )
        figures[f"select, {count} images"] = {"seconds": timed.seconds, "MB": timed.driver_mb}
    return figures


def twin_headed(spec: fbod.ModelSpec, size: tuple[int, int], classes: int) -> fbod.TrainedModel:
    weights, names = spec.build(0, classes, 2).state_dict(), list(map(str, range(classes)))
    return fbod.TrainedModel(spec, size, [weights], names=names, classifiers=2, stills=True)


def pool_of(options: Namespace, images: list[np.ndarray], count: int) -> os.PathLike:
    (folder := options.work / f"pool-{count}").mkdir(exist_ok=True)
    files = [cv2.imencode(".jpg", image)[1].tobytes() for image in images]
    for number in range(count):  # a few bytes after the picture keep them from counting as copies
        (folder / f"{number}.jpg").write_bytes(files[number % len(files)] + b"%d" % number)
    return folder


def compare(model: fbod.TrainedModel, clips: list, pool: os.PathLike, count: int) -> dict:
    runner, frames = model.runner(), FrameSet(clips, model.size).part(np.arange(count))
    size, pick = min(count, runner.batch_size(model.size)), make_strategy("mi-aod").pick
    views = whole_frames(frames, np.arange(size), model.context)
    windows = views.pixels.cut(views.rows, views.origins, views.size, runner.device)
    uncertainty = Uncertainty(model)

    def bare() -> None:
        for _ in range(-(-count // size)):
            runner.predict(windows).logits.sum().item()

    def from_files() -> None:
        footage = model.footage(pool, Diagnostics())
        moments = all_windows(footage, lambda _: model.size, model.context, Diagnostics())
        for _ in uncertainty.of(prefetched(moments)):
            pass

    ways = {
        "bare": bare,
        "search": lambda: assess(pick, [runner], frames, None),
        "select": from_files,
    }
    with torch.no_grad():
        rounds = [list(map(seconds, ways.values())) for _ in range(1 + ROUNDS)][1:]
    times = dict(zip(ways, map(median, zip(*rounds, strict=True)), strict=True))
    ratios = {f"{way} / bare": times[way] / times["bare"] for way in ("search", "select")}
    return {"bare ms a frame": 1000 * times["bare"] / count} | ratios

"""From raw files to a good detector, here and in Ultralytics: one machine, one evaluator."""

import json
import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch

import fbod
from benchmarks.measuring import seconds
from benchmarks.yolo_export import write_test_frames, write_training_set
from fbod.batching.frameset import FrameSet
from fbod.evaluation.evaluate import truth_of
from fbod.evaluation.metrics import Matches
from fbod.inference.nms import DETECTION

TARGET = 0.55
TEST_FRAME_STEP = 9
SEEDS = range(3)
GPU = torch.cuda.is_available()
SIZE, FRAME_STEP = (480, 384), 10  # for both
PEER_SECONDS = 300 if GPU else 1680
# Ours, chosen on the selection clips. Only the epochs rise until the target is met.
MODEL, EPOCHS = ("fbod-small", (16, 64)) if GPU else ("fbod-nano", (8, 16, 32))
CROP = 128 if GPU else 64
OURS = f"""
import sys, fbod
data, folder, epochs, seed = sys.argv[1:]
fbod.prepare_process()
dataset = fbod.read_dataset(data).every({FRAME_STEP})
recipe = dict(size={SIZE}, crop={CROP}, augmentation="light", epochs=int(epochs))
fbod.train(dataset, "{MODEL}", seed=int(seed), **recipe).save(folder)
"""


def run(options: Namespace) -> dict:
    test = [clip.every(TEST_FRAME_STEP) for clip in fbod.read_dataset(options.data).test]
    curve = peer_curve(options, test)
    # If it never got there, its whole time is a lower bound.
    peer_seconds = next((taken for taken, ap50 in curve if ap50 >= TARGET), curve[-1][0])
    ours = [first_to_reach(TARGET, options, test, seed) for seed in SEEDS]
    return {
        "peer's seconds and ap50": [list(point) for point in curve],
        "ours, by seed": ours,
        "times sooner, at the median": peer_seconds / np.median([each["seconds"] for each in ours]),
    }


def first_to_reach(target: float, options: Namespace, test: list, seed: int) -> dict:
    """Time whole new processes with an empty cache: imports, labels, decoding and training."""
    for epochs in EPOCHS:
        folder = options.work / f"ours-{time.time_ns()}"
        command = [sys.executable, "-c", OURS, *map(str, (options.data, folder, epochs, seed))]
        environment = os.environ | {"FBOD_SEARCH_CACHE": str(folder / "cache")}
        taken = seconds(lambda: subprocess.run(command, env=environment, check=True))  # noqa: B023
        ap50 = fbod.load_model(folder).evaluate(test)["ap50"]
        shutil.rmtree(folder)
        if ap50 >= target:
            return {"seconds": taken, "epochs": epochs, "ap50": ap50}
    return {"seconds": float("inf"), "epochs": epochs, "ap50": ap50}


def peer_curve(options: Namespace, test: list) -> list[tuple[float, float]]:
    folder = options.work / "peer"
    if not (folder / "peer.json").exists():
        if options.peer is None:
            sys.exit("race needs --peer: a Python, from another environment, with Ultralytics.")
        training = fbod.read_dataset(options.data).every(FRAME_STEP).train
        (folder / "export.json").write_text(
            str(seconds(lambda: write_training_set(training, folder)))
        )
        write_test_frames(test, folder / "test")
        script = Path(__file__).with_name("ultralytics_peer.py")
        with (folder / "log.txt").open("w") as log:
            command = [options.peer, script, *map(str, (folder, PEER_SECONDS, SIZE[0]))]
            subprocess.run(command, stdout=log, stderr=log, check=True)

    frames = FrameSet(test, (32, 32))  # only its numbering is used
    truth, export = (
        truth_of(frames, np.arange(len(frames))),
        float((folder / "export.json").read_text()),
    )
    curve = []
    for snapshot in json.loads((folder / "peer.json").read_text())["snapshots"]:
        rows = [
            (w, box[:4], box[4], 0)
            for w, boxes in enumerate(snapshot["detections"])
            for box in boxes
        ]
        ap50 = Matches.of(np.array(rows, DETECTION), truth).metrics()["ap50"]
        curve.append((export + snapshot["seconds"], ap50))
    return curve

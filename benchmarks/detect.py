"""`detect` on the birds and on 1080p H.264, beside release 0.3.0 and Ultralytics."""

import csv
import json
import shutil
import subprocess
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

import fbod
from benchmarks.measuring import COMMAND, released, seconds
from fbod.evaluation.evaluate import truth_of
from fbod.evaluation.metrics import Matches
from fbod.inference.nms import DETECTION
from fbod.labels.clip import Clip
from fbod.media.video import Video

HD, RATE = (1920, 1080), 25


def run(options: Namespace) -> dict:
    dataset, work = fbod.read_dataset(options.data), options.work
    model, figures = default_model(dataset, work), {}
    footage = {"birds": options.data / "val", "1080p": in_hd(dataset.test, work)}
    runs = {
        "default": ([model, "--no-tile"], None),
        "thorough": ([model, "--no-tile", "--thorough"], None),
    }
    runs["0.3.0"] = [as_released(model, work / "model-0.3.0")], released(work)
    for name, path in footage.items():
        videos = sorted(path.glob("*.mp4")) or [path]
        frames = sum(len(Video.open(video)) for video in videos)
        for kind, (arguments, environment) in runs.items():
            (table := work / "found.csv").unlink(missing_ok=True)
            command = [*COMMAND, "detect", *arguments, path, "--output", table]
            action = partial(subprocess.run, env=environment, capture_output=True, check=True)
            taken = seconds(partial(action, command))
            figures[f"{name}, {kind}"] = {"frames a second": frames / taken}
            if name == "birds":
                figures[f"{name}, {kind}"] |= accuracy(table, fbod.load_model(model), dataset.test)
        if options.peer:
            script = Path(__file__).with_name("ultralytics_onnx.py")
            size = map(str, fbod.load_model(model).size)
            printed = subprocess.check_output([options.peer, script, work, *size, *videos[:3]])
            figures[f"{name}, Ultralytics"] = {"frames a second": float(printed.split()[-1])}
        print(figures, file=sys.stderr)
    return figures


def default_model(dataset: fbod.Dataset, work: Path) -> Path:
    if not (folder := work / "birds-0").exists():
        fbod.train(dataset).save(folder)
    return folder


def as_released(model: Path, folder: Path) -> Path:
    """The same weights and cut, in the format of 0.3.0."""
    shutil.copytree(model, folder, dirs_exist_ok=True)
    stored = json.loads((folder / "model.json").read_text())
    slope, shift = stored["calibration"]
    odds = (stored["threshold"] / (1 - stored["threshold"]) / np.exp(shift)) ** (1 / slope)
    raw = {"format_version": 3, "threshold": odds / (1 + odds)}
    (folder / "model.json").write_text(json.dumps(stored | raw))
    (folder / "labelled.json").unlink()
    return folder


def in_hd(clips: list[Clip], work: Path) -> Path:
    """Half of the clips, cut to 16:9 and enlarged, at a surveillance camera's 4 Mbit/s."""
    if not (path := work / "1080p.ts").exists():
        with av.open(path, "w") as file:
            stream = file.add_stream("libx264", RATE, {"preset": "veryfast", "b": "4M", "g": "50"})
            stream.cctx.width, stream.cctx.height = HD
            for *_, image in (frame for clip in clips[::2] for frame in clip.footage.play()):
                large = av.VideoFrame.from_ndarray(cv2.resize(image[76:436], HD), "bgr24")
                file.mux(stream.encode(large))
            file.mux(stream.encode())
    return path


def accuracy(table: Path, model: fbod.TrainedModel, clips: list[Clip]) -> dict:
    """Of the table's rows, which end at the threshold."""
    frames = model.frames(clips)
    places = zip(frames.window_clips.tolist(), frames.window_frames.tolist(), strict=True)
    windows = {(clips[clip].name, frame): number for number, (clip, frame) in enumerate(places)}
    with table.open() as file:
        found = [
            (windows[Path(path).stem, int(frame)], tuple(map(float, box)), float(score), 0)
            for path, frame, *box, score in (row[:7] for row in list(csv.reader(file))[1:])
        ]
    matches = Matches.of(np.array(found, DETECTION), truth_of(frames, np.arange(len(frames))))
    fine = matches.precision_at(np.linspace(0, 1, 101)).mean()
    return {"ap50": matches.metrics()["ap50"], "at 101 points": fine, **matches.at_threshold(0)}

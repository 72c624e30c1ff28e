"""Train Ultralytics' nano model from scratch, offline, and predict with snapshots of it.

Run by `benchmarks.race` in an environment of its own: Ultralytics is AGPL, and no dependency.
Usage: python ultralytics_peer.py FOLDER SECONDS IMAGE_SIZE
"""

import copy
import json
import os
import sys
import time
from pathlib import Path

SNAPSHOTS = 4


class TimeIsUp(Exception):
    pass


def offline_yolo(folder: Path):
    (folder / "config").mkdir(exist_ok=True)
    os.environ.update(
        YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder / "config")
    )
    import ultralytics.data.utils
    import ultralytics.engine.trainer

    switches = {key: False for key, value in ultralytics.settings.items() if value is True}
    ultralytics.settings.update(switches)  # usage events and every tracker
    # These two download a font and a checkpoint.
    ultralytics.data.utils.check_font = lambda *_: None
    ultralytics.engine.trainer.check_amp = lambda model: next(model.parameters()).is_cuda
    # These two serve only checkpoints and its own evaluator, which would use up its time.
    ultralytics.engine.trainer.BaseTrainer.save_model = lambda _: None
    ultralytics.engine.trainer.BaseTrainer.validate = lambda _: ({}, 0.0)
    return ultralytics.YOLO


def main(folder: Path, seconds: float, image_size: int) -> None:
    start = time.perf_counter()
    yolo = offline_yolo(folder)
    import torch
    import ultralytics

    gpu = torch.cuda.is_available()
    snapshots = []

    def after_batch(trainer) -> None:
        elapsed = time.perf_counter() - start
        if elapsed >= seconds * (len(snapshots) + 1) / SNAPSHOTS:
            snapshots.append((elapsed, copy.deepcopy(trainer.ema.ema)))
        if len(snapshots) == SNAPSHOTS:
            raise TimeIsUp

    model = yolo("yolo26n.yaml")
    model.add_callback("on_train_batch_end", after_batch)
    # It leaves one core idle by default.
    model.add_callback("on_train_start", lambda _: gpu or torch.set_num_threads(os.cpu_count()))
    try:
        model.train(
            data=str(folder / "data.yaml"),
            project=str(folder / "runs"),
            time=seconds / 3600,
            imgsz=image_size,
            batch=32 if gpu else 16,
            workers=os.cpu_count(),
            cache="ram",
            pretrained=False,
            val=False,
            plots=False,
        )
    except TimeIsUp:
        print("time is up")

    images = sorted(map(str, (folder / "test").iterdir()))
    results = []
    for elapsed, network in snapshots:
        model = yolo("yolo26n.yaml")
        model.model = network
        found = [
            frame.boxes.data[:, :5].tolist()
            for first in range(0, len(images), 32)
            for frame in model.predict(
                images[first : first + 32], conf=0.01, imgsz=image_size, verbose=False
            )
        ]
        results.append({"seconds": elapsed, "detections": found})
    summary = {"version": ultralytics.__version__, "snapshots": results}
    (folder / "peer.json").write_text(json.dumps(summary))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))

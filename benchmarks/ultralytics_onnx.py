"""Print how many frames a second Ultralytics' nano model takes as ONNX, decoding included.

Usage: python ultralytics_onnx.py FOLDER WIDTH HEIGHT VIDEO...
"""

import os
import sys
import time
from pathlib import Path

from ultralytics_peer import offline_yolo

if __name__ == "__main__":
    folder, width, height, *videos = sys.argv[1:]
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.chdir(folder)
    yolo, size = offline_yolo(Path(folder)), [int(height), int(width)]
    # Its speed does not depend on its weights.
    exported = yolo("yolo26n.yaml").export(format="onnx", imgsz=size, simplify=False)
    model = yolo(exported, task="detect")
    next(model.predict(videos[0], imgsz=size, stream=True, verbose=False))
    model, start = yolo(exported, task="detect"), time.perf_counter()
    results = (model.predict(video, imgsz=size, stream=True, verbose=False) for video in videos)
    frames = sum(1 for each in results for _ in each)
    print(frames / (time.perf_counter() - start))

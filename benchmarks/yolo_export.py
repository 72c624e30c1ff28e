"""Write clips in the form that Ultralytics reads."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np


def write_training_set(clips, folder: Path) -> None:
    images, labels = folder / "images" / "train", folder / "labels" / "train"
    images.mkdir(parents=True)
    labels.mkdir(parents=True)

    def write_clip(clip) -> None:
        for frame, image in zip(clip.frames, clip.footage.read(clip.frames), strict=True):
            corners = clip.boxes["corners"][clip.boxes["frame"] == frame] / (clip.footage.size * 2)
            low, high = corners[:, :2], corners[:, 2:]
            rows = np.hstack([np.zeros((len(low), 1)), (low + high) / 2, high - low])
            np.savetxt(labels / f"{clip.name}_{frame:06}.txt", rows, fmt="%g")
            cv2.imwrite(str(images / f"{clip.name}_{frame:06}.jpg"), image)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write_clip, clips))
    described = {"path": str(folder), "train": str(images), "val": str(images), "names": ["bird"]}
    (folder / "data.yaml").write_text(json.dumps(described))


def write_test_frames(clips, folder: Path) -> None:
    """Write lossless images whose names sort as the clips' frames do."""
    folder.mkdir(parents=True)
    for number, clip in enumerate(clips):
        for frame, image in zip(clip.frames, clip.footage.read(clip.frames), strict=True):
            cv2.imwrite(str(folder / f"{number:04}_{frame:06}.bmp"), image)

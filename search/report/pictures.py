"""Frames from the footage, with boxes drawn on them."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import numpy as np

from fbod.data.clip import Clip
from fbod.evaluation.metrics import CONFIDENT, Matches

LABEL, TRUE, FALSE = (255, 255, 255), (80, 230, 60), (40, 40, 255)  # BGR
THUMBNAIL_SIDE, SCENE_WIDTH = 128, 480
SCENES = 4


def suspect_thumbnails(suspects: list[dict[str, Any]], clips: Sequence[Clip]) -> list[str]:
    by_name = {clip.name: clip for clip in clips}
    images = _read([(by_name[suspect["clip"]], suspect["frame"]) for suspect in suspects])
    thumbnails = []
    for suspect, image in zip(suspects, images, strict=True):
        box = np.array([suspect[key] for key in ("x1", "y1", "x2", "y2")])
        side = max(48, int(2.5 * (box[2:] - box[:2]).max()))
        centre = (box[:2] + box[2:]) / 2
        patch = cv2.getRectSubPix(image, (side, side), (centre - 0.5).tolist())
        patch = cv2.resize(patch, (THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        _draw(patch, (box - np.tile(centre - side / 2, 2)) * THUMBNAIL_SIDE / side, LABEL)
        thumbnails.append(_data_uri(patch))
    return thumbnails


def scenes(clips: Sequence[Clip], detectors: list[Matches]) -> list[tuple[str, list[str]]]:
    """Draw each detector's detections on frames that are chosen without looking at them."""
    candidates = [number for number, clip in enumerate(clips) if len(clip.boxes)]
    numbers = candidates[:: max(1, len(candidates) // SCENES)][:SCENES]
    moments = [(clips[n], int(clips[n].boxes["frame"][len(clips[n].boxes) // 2])) for n in numbers]
    rows = []
    for number, (clip, frame), image in zip(numbers, moments, _read(moments), strict=True):
        scale = SCENE_WIDTH / image.shape[1]
        labelled = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for box in clip.boxes["corners"][clip.boxes["frame"] == frame]:
            _draw(labelled, box * scale, LABEL)
        pictures = []
        for matches in detectors:
            picture, found = labelled.copy(), matches.records
            shown = (
                (found["clip"] == number) & (found["frame"] == frame) & (found["score"] > CONFIDENT)
            )
            for record in found[shown]:
                _draw(
                    picture,
                    record["corners"] * scale,
                    TRUE if record["found_grade"] >= 0 else FALSE,
                    2,
                )
            pictures.append(_data_uri(picture))
        rows.append((f"{clip.name}, frame {frame}", pictures))
    return rows


def _read(moments: list[tuple[Clip, int]]) -> list[np.ndarray]:
    """Decode each clip at most once."""
    wanted: dict[int, set[int]] = defaultdict(set)
    for clip, frame in moments:
        wanted[id(clip)].add(frame)

    def read_clip(clip: Clip) -> dict[int, np.ndarray]:
        frames = sorted(wanted[id(clip)])
        return dict(zip(frames, clip.footage.read(frames), strict=True))

    clips = {id(clip): clip for clip, _ in moments}
    with ThreadPoolExecutor() as pool:
        images = dict(zip(clips, pool.map(read_clip, clips.values()), strict=True))
    return [images[id(clip)][frame] for clip, frame in moments]


def _draw(image: np.ndarray, box: np.ndarray, colour: tuple[int, int, int], width: int = 1) -> None:
    x1, y1, x2, y2 = box.round().astype(int).tolist()
    cv2.rectangle(image, (x1, y1), (x2, y2), colour, width)


def _data_uri(image: np.ndarray) -> str:
    jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"

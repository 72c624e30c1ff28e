"""Frames from the footage, with boxes drawn on them."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from typing import Any

import cv2
import numpy as np

from fbod.evaluation.metrics import CONFIDENT, Matches
from fbod.inference.events import thumbnail
from fbod.labels.clip import Clip
from fbod.media.letterbox import Letterbox
from strategies.errors import InputError

LABEL, TRUE, FALSE = (255, 255, 255), (80, 230, 60), (40, 40, 255)  # BGR
SCENE_WIDTH = 480
SCENES = 4
SHEET_TILES, SHEET_COLUMNS, SHEET_TILE, INSET = 20, 5, 320, 80


def suspect_thumbnails(suspects: list[dict[str, Any]], clips: Sequence[Clip]) -> list[str]:
    by_name = {clip.name: clip for clip in clips}
    images = _read([(by_name[suspect["clip"]], suspect["frame"]) for suspect in suspects])
    thumbnails = []
    for suspect, image in zip(suspects, images, strict=True):
        box = np.array([suspect[key] for key in ("x1", "y1", "x2", "y2")])
        patch, corners = thumbnail(image, box)
        _draw(patch, corners, LABEL)
        thumbnails.append(_data_uri(patch))
    return thumbnails


def scenes(clips: Sequence[Clip], detectors: list[Matches]) -> list[tuple[str, list[str]]]:
    """Draw each detector's detections on frames that are chosen without looking at them."""
    candidates = [number for number, clip in enumerate(clips) if len(clip.boxes)]
    numbers = candidates[:: max(1, len(candidates) // SCENES)][:SCENES]
    frames = [(clips[n], int(clips[n].boxes["frame"][len(clips[n].boxes) // 2])) for n in numbers]
    rows = []
    for number, (clip, frame), image in zip(numbers, frames, _read(frames), strict=True):
        scale = SCENE_WIDTH / image.shape[1]
        labelled = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for box in clip.boxes["corners"][clip.boxes["frame"] == frame]:
            _draw(labelled, box * scale, LABEL)
        pictures = []
        for matches in detectors:
            picture, found = labelled.copy(), matches.above(CONFIDENT)
            shown = (found["clip"] == number) & (found["frame"] == frame)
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


def contact_sheet(clips: Sequence[Clip]) -> np.ndarray | None:
    """Draw the labels on frames from all over the data set, each with its smallest box inset."""
    labelled = [
        (clip, frame) for clip in clips for frame in np.unique(clip.boxes["frame"]).tolist()
    ]
    count, fit_to, tiles = min(len(labelled), SHEET_TILES), (SHEET_TILE, SHEET_TILE * 3 // 4), []
    chosen = [labelled[(2 * n + 1) * len(labelled) // (2 * count)] for n in range(count)]
    for _, own in groupby(chosen, key=lambda pair: id(pair[0])):
        frames = list(own)
        with suppress(InputError):  # the audit names what is damaged
            for (clip, frame), image in zip(frames, _read(frames), strict=True):
                boxes, fit = (
                    clip.boxes[clip.boxes["frame"] == frame],
                    Letterbox(clip.footage.size, fit_to),
                )
                tile = np.ascontiguousarray(fit.planes(image)[::-1].transpose(1, 2, 0))
                for corners in fit.to_input(boxes["corners"]):
                    _draw(tile, corners, FALSE)
                smallest = min(boxes["corners"], key=lambda box: max(box[2:] - box[:2]))
                patch, corners = thumbnail(image, smallest)
                _draw(patch, corners, FALSE)
                tile[-INSET:, -INSET:] = cv2.resize(patch, (INSET, INSET))
                tile[:18] //= 3
                cv2.putText(tile, f"{clip.name[-28:]} #{frame}", (4, 13), 0, 0.42, LABEL)
                tiles.append(tile)
    if not tiles:
        return None
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % SHEET_COLUMNS)
    rows = range(0, len(tiles), SHEET_COLUMNS)
    return np.vstack([np.hstack(tiles[first : first + SHEET_COLUMNS]) for first in rows])


def _read(frames: list[tuple[Clip, int]]) -> list[np.ndarray]:
    """Decode each clip at most once."""
    wanted: dict[int, set[int]] = defaultdict(set)
    for clip, frame in frames:
        wanted[id(clip)].add(frame)

    def read_clip(clip: Clip) -> dict[int, np.ndarray]:
        frames = sorted(wanted[id(clip)])
        return dict(zip(frames, clip.footage.read(frames), strict=True))

    clips = {id(clip): clip for clip, _ in frames}
    with ThreadPoolExecutor() as pool:
        images = dict(zip(clips, pool.map(read_clip, clips.values()), strict=True))
    return [images[id(clip)][frame] for clip, frame in frames]


def _draw(image: np.ndarray, box: np.ndarray, colour: tuple[int, int, int], width: int = 1) -> None:
    x1, y1, x2, y2 = box.round().astype(int).tolist()
    cv2.rectangle(image, (x1, y1), (x2, y2), colour, width)


def _data_uri(image: np.ndarray) -> str:
    jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"

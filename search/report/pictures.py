"""Frames from the footage, with boxes drawn on them."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby

import cv2
import numpy as np

from fbod.inference.events import thumbnail
from fbod.labels.clip import Clip
from fbod.media.letterbox import Letterbox
from strategies.errors import InputError

LABEL, TRUE, FALSE = (255, 255, 255), (80, 230, 60), (40, 40, 255)  # BGR
SHEET_TILES, SHEET_COLUMNS, SHEET_TILE, INSET = 20, 5, 320, 80

Colour = tuple[int, int, int]


def thumbnails(shown: Sequence[tuple[Clip, int, np.ndarray, Colour]]) -> list[str]:
    """Return a data URI for each clip's frame, box and colour."""
    images, found = _read([(clip, frame) for clip, frame, *_ in shown]), []
    for (*_, box, colour), image in zip(shown, images, strict=True):
        patch, corners = thumbnail(image, box)
        draw(patch, corners, colour)
        found.append(data_uri(patch))
    return found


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
                    draw(tile, corners, FALSE)
                smallest = min(boxes["corners"], key=lambda box: max(box[2:] - box[:2]))
                patch, corners = thumbnail(image, smallest)
                draw(patch, corners, FALSE)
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


def draw(image: np.ndarray, box: np.ndarray, colour: Colour) -> None:
    x1, y1, x2, y2 = box.round().astype(int).tolist()
    cv2.rectangle(image, (x1, y1), (x2, y2), colour)


def data_uri(image: np.ndarray) -> str:
    jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"

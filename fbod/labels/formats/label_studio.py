"""Label Studio's JSON export, of images and of video."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import (
    MAX_FRAMES,
    Annotation,
    Format,
    Key,
    Label,
    Tracks,
    around,
    frame_number,
    stated_size,
    turned,
)
from fbod.labels.parsing import files_like, read_json
from fbod.media.files import Files
from fbod.media.footage import VIDEO_SUFFIXES


def _read(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    for task in read_json(path):
        done = [each for each in task["annotations"] if not each.get("was_cancelled")]
        diagnostics.left_out["tasks that nobody finished"] += not done
        diagnostics.left_out["further annotations of one task"] += max(0, len(done) - 1)
        if done:
            results = max(done, key=lambda each: bool(each.get("ground_truth")))["result"]
            media = _media(task["data"])
            read = _read_video if Path(media).suffix.lower() in VIDEO_SUFFIXES else _read_image
            yield read(Annotation(path, media, {}, relative=True), results, diagnostics)


def _media(data: dict[str, Any]) -> str:
    address = str(data.get("image") or data.get("video") or next(iter(data.values()), ""))
    # A local file is served as /data/local-files/?d=PATH, and an upload gets eight hex digits.
    name = unquote(address.rpartition("?d=")[2].partition("?")[0])
    return re.sub(r"^.*/upload/.*/[0-9a-f]{8}-", "", name)


def _read_image(image: Annotation, results: list[Any], diagnostics: Diagnostics) -> Annotation:
    # With a separate list of labels, a region and its label are two results with one id.
    regions: dict[object, dict[str, Any]] = defaultdict(dict)
    for number, result in enumerate(results):
        regions[result.get("id", number)].update(result.get("value", {}))
        size = stated_size(result.get("original_width"), result.get("original_height"))
        image.size = size or image.size
    boxes: list[Label] = []
    image.frames = {0: boxes}
    for region in regions.values():
        if "points" in region:
            corners = around((x / 100, y / 100) for x, y in region["points"])
            boxes.append(Label.of(corners, _name(region)))
        elif "height" in region:
            boxes.append(_box(region, _name(region), image.size or (1, 1)))
        else:
            diagnostics.left_out["shapes that enclose no area"] += 1
    return image


def _read_video(video: Annotation, results: list[Any], diagnostics: Diagnostics) -> Annotation:
    tracks = []
    for value in (result["value"] for result in results if result["type"] == "videorectangle"):
        video.length = value.get("framesCount") or video.length
        keys: list[Key] = [
            (frame_number(key["frame"]) - 1, _box(key, _name(value), (1, 1)), key["enabled"])
            for key in value["sequence"]
        ]
        last_frame, last_box, stays = max(keys, key=lambda key: key[0])
        if stays and video.length and last_frame < video.length - 1:
            keys.append((frame_number(video.length) - 1, last_box, False))
        tracks.append(keys)
    video.counts, video.empty = "position", range(MAX_FRAMES)
    video.frames = Tracks(tracks)
    return video


def _name(value: dict[str, Any]) -> str:
    return next((names[0] for key, names in value.items() if key.endswith("labels") and names), "")


def _box(value: dict[str, Any], name: str, size: tuple[int, int]) -> Label:
    """A box is turned in pixels, about its first corner."""
    scale = [side / 100 for side in size * 2]
    x, y, width, height = (
        float(value[key]) * factor
        for key, factor in zip(("x", "y", "width", "height"), scale, strict=True)
    )
    corners = turned((x, y, x + width, y + height), value.get("rotation", 0), complex(x, y))
    return Label.of((corner / side for corner, side in zip(corners, size * 2, strict=True)), name)


LABEL_STUDIO = Format(
    "label-studio",
    partial(files_like, suffix=".json", pattern=r'^\W*\[\s*\{[\s\S]*"annotations"\s*:'),
    _read,
    "What a finished task does not mark is labelled empty; a skipped task is unlabelled.",
)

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
from fbod.labels.joining import LENGTH_SLACK
from fbod.labels.parsing import files_like, read_json
from fbod.media.files import VIDEO_SUFFIXES, Files
from fbod.media.footage import Footage
from fbod.media.video import ROUNDING_SECONDS, Video


def _read(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    for task in read_json(path):
        done = [each for each in task["annotations"] if not each.get("was_cancelled")]
        diagnostics.left_out["tasks that nobody finished"] += not done
        diagnostics.left_out["further annotations of one task"] += max(0, len(done) - 1)
        if done:
            results = max(done, key=lambda each: bool(each.get("ground_truth")))["result"]
            media = _media(task["data"])
            is_video = "video" in task["data"] or Path(media).suffix.lower() in VIDEO_SUFFIXES
            read = _read_video if is_video else _read_image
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
        elif "height" in region or "radiusX" in region:
            boxes.append(_box(region, _name(region), image.size or (1, 1)))
        elif "x" in region:
            boxes.append(Label.at(region["x"] / 100, region["y"] / 100, _name(region)))
        else:
            diagnostics.left_out["shapes that enclose no area"] += 1
    return image


def _read_video(video: Annotation, results: list[Any], diagnostics: Diagnostics) -> Annotation:
    tracks = [result["value"] for result in results if "sequence" in result.get("value", {})]
    video.counts, video.empty = "position", range(MAX_FRAMES)
    video.frames = Tracks([_keys(track, None) for track in tracks])
    video.fitted = lambda footage: Tracks([_keys(track, footage) for track in tracks])
    return video


def _keys(track: dict[str, Any], footage: Footage | None) -> list[Key]:
    size = footage.size if footage else (1, 1)
    keys: list[Key] = [
        (_frame(key, track, footage), _box(key, _name(track), size), key["enabled"])
        for key in track["sequence"]
    ]
    last_frame, last_box, stays = max(keys, key=lambda key: key[0])
    end = (len(footage) if footage else frame_number(track.get("framesCount") or 0)) - 1
    return [*keys, (end, last_box, False)] if stays and last_frame < end else keys


def _frame(key: dict[str, Any], track: dict[str, Any], footage: Footage | None) -> int:
    """Label Studio counts from 1, at the rate in its own settings: 24 unless someone changed it."""
    number, count = frame_number(key["frame"]), track.get("framesCount")
    if not isinstance(footage, Video):
        return number - 1
    if key.get("time") and number:
        rate = number / key["time"]
    elif not count or abs(count - len(footage)) <= LENGTH_SLACK:
        return min(number, len(footage)) - 1 if number <= (count or 0) else number - 1
    else:
        rate = count / track["duration"]
    times, seconds = footage.seconds(slice(None)), (number - 1) / rate
    if seconds > times[-1] + 1:
        raise ValueError(f"a box is at {seconds:.1f} s, after {footage.path} has ended")
    return int(times.searchsorted(seconds + ROUNDING_SECONDS)) - 1


def _name(value: dict[str, Any]) -> str:
    return next((names[0] for key, names in value.items() if key.endswith("labels") and names), "")


def _box(value: dict[str, Any], name: str, size: tuple[int, int]) -> Label:
    """A shape is turned in pixels, about its x and y: a box's first corner, an ellipse's centre."""
    is_ellipse = "radiusX" in value
    keys = ("x", "y", "radiusX", "radiusY") if is_ellipse else ("x", "y", "width", "height")
    x, y, width, height = (
        float(value[k]) * side / 100 for k, side in zip(keys, size * 2, strict=True)
    )
    start = (x - width, y - height) if is_ellipse else (x, y)
    corners = turned((*start, x + width, y + height), value.get("rotation", 0), complex(x, y))
    return Label.of((corner / side for corner, side in zip(corners, size * 2, strict=True)), name)


LABEL_STUDIO = Format(
    "label-studio",
    partial(files_like, suffix=".json", pattern=r'^\W*\[\s*\{[\s\S]*"annotations"\s*:'),
    _read,
    "What a finished task does not mark is labelled empty; a skipped task is unlabelled.",
)

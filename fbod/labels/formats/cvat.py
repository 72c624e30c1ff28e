"""CVAT's XML, for video (tracks) and for images."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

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
from fbod.labels.media_index import stem_of
from fbod.labels.parsing import files_like, read_xml
from fbod.media.files import Files, split_named


def _read(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    root = read_xml(path, "annotations")
    sources = root.findall("meta//source")  # a project has several, and numbers their frames on
    source = (sources[0].text or "").strip() if len(sources) == 1 else ""
    for image in root.findall("image"):
        shapes = [
            each for shape in image for each in _labels(shape, shape.get("label"), diagnostics)
        ]
        yield Annotation(
            path,
            image.attrib["name"],
            {0: shapes},
            size=stated_size(image.get("width"), image.get("height")),
            split=split_named([image.get("subset", "")]),
            video=stem_of(source) if image.attrib["name"].startswith("frame_") else "",
        )
    if root.find("image") is None:
        yield _read_video(path, root, diagnostics)


def _read_video(path: Path, root: Element, diagnostics: Diagnostics) -> Annotation:
    def meta(tag: str) -> str:
        return (root.findtext(f"meta//{tag}") or "").strip()

    if len(root.findall("meta//task")) > 1:
        raise ValueError("it holds the videos of a whole project. Export each task by itself")
    step = re.search(r"step=([1-9]\d*)", meta("frame_filter"))
    looked_at = range(
        frame_number(meta("start_frame") or 0),
        frame_number(meta("stop_frame") or MAX_FRAMES - 1) + 1,
        int(step[1]) if step else 1,
    )
    tracks = [
        [_key(shape, track, diagnostics) for shape in track] for track in root.findall("track")
    ]
    frames = Tracks(tracks, looked_at.step)
    size = stated_size(meta("original_size/width"), meta("original_size/height"))
    split = split_named([meta("subset")])
    return Annotation(path, meta("source"), frames, "position", looked_at, size, split=split)


def _key(shape: Element, track: Element, diagnostics: Diagnostics) -> Key:
    gone = shape.get("outside") == "1"
    labels = [] if gone else _labels(shape, track.get("label"), diagnostics)
    return frame_number(shape.attrib["frame"]), next(iter(labels), None), True


def _labels(shape: Element, name: str | None, diagnostics: Diagnostics) -> list[Label]:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    if shape.tag in ("polygon", "points"):
        points = [list(map(float, point.split(","))) for point in shape.attrib["points"].split(";")]
        if shape.tag == "points":
            return [Label.at(x, y, name or "") for x, y in points]
        return [Label.of(around(points), name or "")]
    if shape.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
    elif shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        x1, y1, x2, y2 = x - rx, y - ry, x + rx, y + ry
    elif shape.tag == "mask":
        x1, y1, width, height = numbers("left", "top", "width", "height")
        x2, y2 = x1 + width, y1 + height
    else:
        diagnostics.left_out["shapes that enclose no area"] += 1
        return []
    return [Label.of(turned((x1, y1, x2, y2), float(shape.get("rotation", 0))), name or "")]


CVAT = Format(
    "cvat",
    partial(files_like, suffix=".xml", pattern=r"<annotations[\s>]"),
    _read,
    "Every frame of the task that has no box is labelled empty.",
)

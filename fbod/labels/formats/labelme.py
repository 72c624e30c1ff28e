"""LabelMe: a JSON file per image."""

import math
from collections.abc import Iterator
from pathlib import Path

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation, Format, Label, around, stated_size
from fbod.labels.parsing import folders_like, read_json
from fbod.media.files import Files


def _claim(files: Files) -> list[Path]:
    return folders_like(files.ending({".json"}), r'"shapes"\s*:\s*\[')


def _read(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    content, labels = read_json(path), []
    for shape in content["shapes"]:
        kind, points = shape.get("shape_type") or "polygon", shape["points"]
        if kind == "circle":
            (x, y), radius = points[0], math.dist(*points)
            points = [(x - radius, y - radius), (x + radius, y + radius)]
        if kind in ("point", "points"):
            labels += [Label.at(x, y, shape["label"]) for x, y in points]
        elif kind in ("line", "linestrip"):
            diagnostics.left_out["shapes that enclose no area"] += 1
        else:
            labels.append(Label.of(around(points), shape["label"]))
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    yield Annotation(path, path.name, {0: labels}, size=size)


LABELME = Format(
    "labelme",
    _claim,
    _read,
    "A file with no shape is an image labelled empty; an image with no file is unlabelled.",
)

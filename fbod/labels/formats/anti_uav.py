"""Anti-UAV: a JSON file per sequence, with each frame's `exist` and its x, y, width and height."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation, Format, Label, corners_of
from fbod.labels.parsing import files_like, read_json
from fbod.media.files import Files


def _read(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    content, frames = read_json(path), dict[int, list[Label]]()
    boxes = content["gt_rect"]
    for frame, (exists, box) in enumerate(zip(content.get("exist", boxes), boxes, strict=True)):
        if not (exists if isinstance(exists, list) else int(exists)):
            frames[frame] = []
        elif any(box := list(map(float, box))):  # else it is there, and nobody has said where
            frames[frame] = [Label.of(corners_of(*box), "drone")]
    # `infrared.json` lies beside `infrared.mp4`, and `IR_label.json` beside `IR.mp4` or images.
    yield Annotation(
        path, f"{path.parent.name}/{path.stem.removesuffix('_label')}", frames, "position"
    )


ANTI_UAV = Format(
    "anti-uav",
    partial(files_like, suffix=".json", pattern=r'"(exist|gt_rect)"\s*:\s*\['),
    _read,
    "A frame in which nothing exists is labelled empty.",
)

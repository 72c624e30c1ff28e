"""MATLAB groundTruth objects, each named as its video is: CLIP.mp4 and CLIP_LABELS.mat."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation, Format, Label
from fbod.media.files import Files, folded
from fbod.storage.cache import disk_cached
from strategies.errors import InputError

Row = tuple[tuple[float, float, float, float], str]


def _claim(files: Files) -> list[Path]:
    """Other .mat files, such as a camera's calibration, are not named as labels or a video."""
    mats = files.ending({".mat"})
    videos = files.videos if mats else []
    folders, names = {video.parent for video in videos}, {folded(video.stem) for video in videos}
    paths = [
        path
        for path in mats
        if path.parent in folders
        and (folded(path.stem) in names or re.search("label|truth", folded(path.stem)))
    ]
    return [path for path in paths if files.split_of(path)] or paths


def _read(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    rows = disk_cached(_read_ground_truth, [path])
    frames = {frame: [Label.of(*box[:2]) for box in row] for frame, row in enumerate(rows)}
    # The file names its video too, but by a path on the labeller's machine.
    yield Annotation(path, re.sub("(?i)_labels$", "", path.stem), frames, "position")


def _read_ground_truth(path: Path) -> list[list[Row]]:
    """Return the boxes of each frame."""
    try:
        from matio import load_from_mat
    except ImportError as error:
        raise InputError(
            f"{path}: MATLAB labels need the package mat-io. Install a C compiler, then run "
            "`make -B` or `uv pip install '.[matlab]'` in fbod-search's folder."
        ) from error
    try:
        variables = load_from_mat(path).values()
        (truth,) = (v for v in variables if getattr(v, "classname", None) == "groundTruth")
        table = truth.properties["any"][0, 0]["LabelData"].ravel()
        names = [name for name in table.dtype.names if name != "Time"]
        return [[box for name in names for box in _rows(row[name], name)] for row in table]
    except Exception as error:  # the parser raises many kinds on a damaged file
        raise InputError(
            f"{path}: not a MATLAB file with one groundTruth object of rectangles ({error})."
        ) from error


def _rows(cell: np.ndarray, name: str) -> list[Row]:
    return [
        ((x - 1, y - 1, x - 1 + width, y - 1 + height), name)
        for x, y, width, height in cell.reshape(-1, 4).tolist()
    ]


MATLAB = Format("matlab", _claim, _read, "A row with no box is a frame labelled empty.")

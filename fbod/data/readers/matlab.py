"""MATLAB groundTruth objects, each named as its video is: CLIP.mp4 and CLIP_LABELS.mat."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from fbod.data.cache import remembered
from fbod.data.files import Files
from fbod.data.footage import VIDEO_SUFFIXES
from fbod.data.readers.annotation import Annotation, Findings, Format, Label
from fbod.errors import InputError
from fbod.processes import process_pool

MAX_PARSERS = 12
Row = tuple[tuple[float, float, float, float], str]


def _claim(files: Files) -> list[Path]:
    """Other .mat files, such as a camera's calibration, do not lie among the videos."""
    folders = {video.parent for video in files.ending(VIDEO_SUFFIXES)}
    paths = [path for path in files.ending({".mat"}) if path.parent in folders]
    return [path for path in paths if files.split_of(path)] or paths


def _read(path: Path, files: Files, findings: Findings) -> Iterator[Annotation]:
    rows = _parse_all(files).get(path) or _read_ground_truth(path)
    frames = {frame: [Label.of(*box[:2]) for box in row] for frame, row in enumerate(rows)}
    # The file names its video too, but by a path on the labeller's machine.
    yield Annotation(path, re.sub("(?i)_labels$", "", path.stem), frames, "position")


@lru_cache(maxsize=1)
def _parse_all(files: Files) -> dict[Path, list[list[Row]]]:
    paths = _claim(files)
    # The parser is slow, pure Python. Forking spares users' scripts a `__main__` guard.
    with process_pool(min(os.cpu_count() or 1, MAX_PARSERS), "fork") as pool:
        parsed = pool.map(partial(remembered, _read_ground_truth), [[path] for path in paths])
        return dict(zip(paths, parsed, strict=True))


def _read_ground_truth(path: Path) -> list[list[Row]]:
    """Return the boxes of each frame."""
    from matio import load_from_mat  # slow to import, and most data sets never need it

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

"""Videos with MATLAB groundTruth objects beside them: SPLIT/CLIP.mp4, SPLIT/CLIP_LABELS.mat."""

import os
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from fbod.data.cache import remembered
from fbod.data.clip import Clip, Label, labelled_clip
from fbod.data.footage import VIDEO_SUFFIXES, Video
from fbod.data.readers.folders import files_by_stem, split_folders
from fbod.errors import InputError

MAX_PARSERS = 12


def read(root: Path, notes: list[str]) -> dict[str, list[Clip]]:
    folders = split_folders(root) or {"train": root}
    # The parser is slow, pure Python. Forking spares users' scripts a `__main__` guard.
    with ProcessPoolExecutor(min(os.cpu_count() or 1, MAX_PARSERS), get_context("fork")) as pool:
        splits = {split: _read_split(folder, notes, pool) for split, folder in folders.items()}
    return splits if any(splits.values()) else {}


def _read_split(folder: Path, notes: list[str], pool: Executor) -> list[Clip]:
    videos = {stem.lower(): path for stem, path in files_by_stem(folder, VIDEO_SUFFIXES).items()}
    paths = list(files_by_stem(folder, {".mat"}).values())
    parsed = pool.map(partial(remembered, _read_ground_truth), [[path] for path in paths])
    clips = []
    for path, rows in zip(paths, parsed, strict=True):
        # The file names its video too, but by a path on the labeller's machine.
        video = videos.pop(path.stem.lower().removesuffix("_labels"), None)
        if video is None:
            raise InputError(f"{path}: found no video of that name beside it.")
        labels = {frame: [Label(*box) for box in row] for frame, row in enumerate(rows)}
        clips.append(labelled_clip(video.stem, Video.open(video), labels, path))
    if videos:
        notes.append(f"Left out {len(videos)} videos with no .mat file in {folder}.")
    return clips


def _read_ground_truth(path: Path) -> list[list[Label]]:
    """Return the boxes of each frame."""
    from matio import load_from_mat  # slow to import, and most data sets never need it

    try:
        variables = load_from_mat(path).values()
        (truth,) = (v for v in variables if getattr(v, "classname", None) == "groundTruth")
        table = truth.properties["any"][0, 0]["LabelData"].ravel()
        names = [name for name in table.dtype.names if name != "Time"]
        return [[box for name in names for box in _labels(row[name], name)] for row in table]
    except Exception as error:  # the parser raises many kinds on a damaged file
        raise InputError(
            f"{path}: not a MATLAB file with one groundTruth object of rectangles ({error})."
        ) from error


def _labels(cell: np.ndarray, name: str) -> list[Label]:
    return [
        Label((x - 1, y - 1, x - 1 + width, y - 1 + height), name.lower())
        for x, y, width, height in cell.reshape(-1, 4).tolist()
    ]

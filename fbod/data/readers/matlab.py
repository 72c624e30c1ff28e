"""Videos with MATLAB groundTruth objects beside them: SPLIT/CLIP.mp4, SPLIT/CLIP_LABELS.mat."""

from pathlib import Path

import numpy as np

from fbod.data.cache import remembered
from fbod.data.clip import Clip, Label, labelled_clip
from fbod.data.footage import VIDEO_SUFFIXES, Video
from fbod.data.readers.folders import files_by_stem, split_folders
from fbod.errors import InputError


def read(root: Path, notes: list[str]) -> dict[str, list[Clip]]:
    folders = split_folders(root) or {"train": root}
    splits = {split: _read_split(folder, notes) for split, folder in folders.items()}
    return splits if any(splits.values()) else {}


def _read_split(folder: Path, notes: list[str]) -> list[Clip]:
    videos = {stem.lower(): path for stem, path in files_by_stem(folder, VIDEO_SUFFIXES).items()}
    clips = []
    for stem, path in files_by_stem(folder, {".mat"}).items():
        # The file names its video too, but by a path on the labeller's machine.
        video = videos.pop(stem.lower().removesuffix("_labels"), None)
        if video is None:
            raise InputError(f"{path}: found no video of that name beside it.")
        rows = remembered(_read_ground_truth, [path])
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

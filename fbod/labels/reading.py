"""Reading a folder's labels into clips by split: recognise, read, find the footage, clean."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation
from fbod.labels.assembly import Assembly, Layout
from fbod.labels.clip import Clip
from fbod.labels.formats import FORMATS, check_unclaimed, label_files, read_annotations, recognise
from fbod.labels.labelled_frames import LabelledFrames
from fbod.media.files import Files, folded
from strategies.errors import InputError

LABEL_FOLDERS = ("annotations", "labels", "gt")  # the footage lies beside these, not in them


def read_labels(
    path: Path, layout: Layout, diagnostics: Diagnostics
) -> tuple[Files, list[str], list[Annotation]]:
    """`path` is a folder, or one label file in it. Return the formats that were read too."""
    files, only = _files_at(path)
    claims = recognise(files, layout.formats, only, diagnostics)
    for name in claims:
        diagnostics.remarks.append(f"The labels are in the {name} format. {FORMATS[name].unmarked}")
    if not only:
        with diagnostics.catching_faults():
            check_unclaimed([path for own in claims.values() for path in own], files, diagnostics)
    return files, list(claims), list(read_annotations(claims, files, diagnostics))


def labelled_frames(path: Path, diagnostics: Diagnostics) -> LabelledFrames:
    """Return the frames that any label file at `path` covers, in whatever formats."""
    files, only = _files_at(path)
    labelled = LabelledFrames()
    for name, paths in label_files(files, (), only).items():
        annotations = read_annotations({name: paths}, files, diagnostics)
        for clips in Assembly(files, Layout(), diagnostics).clips(annotations).values():
            labelled |= LabelledFrames.in_clips(clips)
    return labelled


def read_splits(path: Path, layout: Layout, diagnostics: Diagnostics) -> dict[str, list[Clip]]:
    files, _, annotations = read_labels(path, layout, diagnostics)
    return Assembly(files, layout, diagnostics).clips(annotations)


def class_names(splits: dict[str, list[Clip]]) -> list[str]:
    return sorted({name for clips in splits.values() for c in clips for name in c.boxes["name"]})


def cleaned(
    splits: dict[str, list[Clip]], classes: Collection[str], left_out: Counter[str]
) -> dict[str, list[Clip]]:
    """Cut boxes to the frame, and keep those of `classes` that still have an area."""

    def clean(clip: Clip) -> Clip:
        boxes = clip.boxes.copy()
        corners = boxes["corners"] = boxes["corners"].clip(0, clip.footage.size * 2)
        wanted = np.array([name in classes for name in boxes["name"]], dtype=bool)
        has_area = (corners[:, 2:] > corners[:, :2]).all(1)
        left_out["boxes of other classes"] += int((~wanted).sum())
        left_out["boxes with no area inside the frame"] += int((wanted & ~has_area).sum())
        left_out["frames that no label file covers"] += len(clip.footage) - len(clip.frames)
        return replace(clip, boxes=boxes[wanted & has_area])

    return {split: list(map(clean, clips)) for split, clips in splits.items()}


def _files_at(path: Path) -> tuple[Files, Path | None]:
    """Return the files in which to look for footage, and `path` if it is one label file."""
    if not path.exists():
        raise InputError(f"{path}: no such folder or file.")
    if not path.is_file():
        return Files(path), None
    among_labels = folded(path.parent.name) in LABEL_FOLDERS
    return Files(path.parent.parent if among_labels else path.parent), path

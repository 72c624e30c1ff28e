"""Reading a folder's labels into clips by split: recognise, read, find the footage, clean."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from fbod.data.assembly import Assembly, Layout
from fbod.data.clip import Clip
from fbod.data.files import Files, folded
from fbod.data.readers import check_strangers, read_annotations, recognise
from fbod.data.readers.annotation import Annotation, Findings, Format
from fbod.errors import InputError

LABEL_FOLDERS = ("annotations", "labels", "gt")  # the footage lies beside these, not in them


def read_labels(
    path: Path, layout: Layout, findings: Findings
) -> tuple[Files, Format, list[Annotation]]:
    """`path` is a folder, or one label file in it."""
    if not path.exists():
        raise InputError(f"{path}: no such folder or file.")
    only = path if path.is_file() else None
    root = path.parent if only else path
    files = Files(root.parent if only and folded(root.name) in LABEL_FOLDERS else root)
    kind, paths = recognise(files, layout.format, only)
    findings.remarks.append(f"The labels are in the {kind.name} format. {kind.unmarked}")
    if not only:
        with findings.noting_faults():
            check_strangers(paths, files, findings)
    return files, kind, list(read_annotations(kind, paths, files, findings))


def read_splits(path: Path, layout: Layout, findings: Findings) -> dict[str, list[Clip]]:
    files, _, annotations = read_labels(path, layout, findings)
    return Assembly(files, layout, findings).clips(annotations)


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
        left_out["frames that have no label"] += len(clip.footage) - len(clip.frames)
        return replace(clip, boxes=boxes[wanted & has_area])

    return {split: list(map(clean, clips)) for split, clips in splits.items()}

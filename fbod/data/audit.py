"""Counting a data set, and finding everything that would spoil a study of it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fbod.data.dataset import ROLES, Dataset, chosen_classes, dataset_of
from fbod.data.sizing import box_sides, default_size, refuse_vanishing_boxes
from fbod.data.splitting import SPLITS, divide_by_scene
from fbod.diagnostics import Diagnostics
from fbod.labels.assembly import Layout
from fbod.labels.clip import BOX, Clip, require_whole
from fbod.labels.reading import assembled, class_names, cleaned, read_labels
from fbod.media.footage import is_still

PERCENTILES = {"min": 0, "p10": 10, "median": 50, "p90": 90, "max": 100}


@dataclass(frozen=True)
class Audit:
    format: str
    stated: dict[str, int]  # what the label files hold, whether or not its footage is there
    splits: dict[str, list[Clip]]
    dataset: Dataset | None  # as a search would divide it, if it can be
    size: tuple[int, int] | None
    diagnostics: Diagnostics

    @classmethod
    def of(
        cls,
        path: Path,
        layout: Layout,
        classes: Collection[str] | None = None,
        size: tuple[int, int] | None = None,
        decode: bool = True,
    ) -> "Audit":
        diagnostics, root = Diagnostics(keep_going=True), path.resolve()
        files, formats, annotations = read_labels(root, layout, diagnostics)
        stated = {
            "frames": sum(len(labels.frames) for labels in annotations),
            "boxes": sum(labels.boxes for labels in annotations),
        }
        read = assembled(files, annotations, layout, diagnostics)
        names = class_names(read)
        with diagnostics.catching_faults():
            names = chosen_classes(read, classes, root)
        splits = cleaned({s: read[s] for s in SPLITS if read.get(s)}, names, diagnostics.left_out)
        clips, dataset = [clip for split in splits.values() for clip in split], None
        if clips:
            with diagnostics.catching_faults():
                roles = divide_by_scene(splits, root, layout, diagnostics)
                dataset = dataset_of(roles, names, root, classes, diagnostics)
            size = size or default_size(dataset.train if dataset else clips)
            with diagnostics.catching_faults():
                refuse_vanishing_boxes(
                    dataset.train if dataset else clips, size, diagnostics.remarks
                )
        if decode:
            require_whole(clips, diagnostics)
        return cls(", ".join(formats), stated, splits, dataset, size, diagnostics)

    @property
    def clips(self) -> list[Clip]:
        return [clip for split in self.splits.values() for clip in split]

    def as_json(self) -> dict[str, Any]:
        boxes = np.concatenate([np.empty(0, BOX), *(clip.boxes for clip in self.clips)])
        sizes = Counter("{}×{}".format(*clip.footage.size) for clip in self.clips)
        roles = {role: getattr(self.dataset, role) for role in ROLES} if self.dataset else {}
        return {
            "format": self.format,
            "stated": self.stated,
            "splits": {name: _counts(clips) for name, clips in self.splits.items()},
            "roles": {name: _counts(clips) for name, clips in roles.items()},
            "clips": {name: [clip.name for clip in clips] for name, clips in roles.items()},
            "stills": sum(is_still(clip.footage) for clip in self.clips),
            "classes": dict(Counter(boxes["name"]).most_common()),
            "grades": dict(sorted(Counter(boxes["grade"].tolist()).items())),
            "ignored": int(boxes["ignored"].sum()),
            "frame_sizes": dict(sizes.most_common()),
            "size": self.size,
            "box_sides": {
                "source": _spread(box_sides(self.clips)),
                "resized": _spread(box_sides(self.clips, self.size)),
            },
            "notes": self.diagnostics.notes,
            "problems": self.diagnostics.faults,
        }


def _counts(clips: Sequence[Clip]) -> dict[str, int]:
    frames = sum(len(clip.frames) for clip in clips)
    return {
        "clips": len(clips),
        "frames": frames,
        "boxes": sum(len(clip.boxes) for clip in clips),
        "empty_frames": frames - sum(len(np.unique(clip.boxes["frame"])) for clip in clips),
    }


def _spread(values: np.ndarray) -> dict[str, float]:
    if not len(values):
        return {}
    return {name: round(float(np.percentile(values, p)), 1) for name, p in PERCENTILES.items()}

"""A data set: clips to train on, clips to choose by, and clips that only ever test."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fbod.data.assembly import Layout
from fbod.data.cache import content_key
from fbod.data.clip import Clip
from fbod.data.files import folded
from fbod.data.footage import Footage, is_still
from fbod.data.labelled_frames import LabelledFrames
from fbod.data.labels import class_names, cleaned, read_splits
from fbod.data.leaks import refuse_leaks
from fbod.data.readers.annotation import Findings
from fbod.errors import InputError
from fbod.storage import digest

HELD_OUT_SHARE = 0.2
ROLES = ("train", "selection", "test")


@dataclass(frozen=True)
class Dataset:
    path: Path
    train: list[Clip]
    selection: list[Clip]
    test: list[Clip]
    names: list[str]  # of the classes, by the boxes' numbers
    notes: list[str]  # what was left out or decided while reading, for the user
    classes: list[str] | None  # the label names that were asked for
    all_labelled: list[tuple[Footage, np.ndarray]]  # the numbers of the frames, as they were read

    @property
    def graded(self) -> bool:
        """Whether the training labels tell easy boxes from hard ones."""
        return any(clip.boxes["grade"].any() for clip in self.train)

    @property
    def stills(self) -> bool:
        return all(is_still(clip.footage) for clip in self.train)

    def every(self, step: int) -> "Dataset":
        """Keep every `step`-th training and selection frame, and all test frames."""
        train, selection = (
            [c.every(step) for c in clips] for clips in (self.train, self.selection)
        )
        return replace(self, train=train, selection=selection)

    def labelled(self) -> LabelledFrames:
        """Return the frames that have labels, also those that `every` passed over."""
        return LabelledFrames.of(self.all_labelled)

    def as_one_class(self) -> "Dataset":
        """For a detector that tells no classes apart."""
        if len(self.names) > 1 and self.classes is None:
            raise InputError(
                f"{self.path}: the labels name {', '.join(self.names)}, and this model knows one "
                "class. Say which of these are the object with data.classes, or use retinanet."
            )
        names = ["+".join(self.names)]
        roles: Any = {role: [c.numbered(names) for c in getattr(self, role)] for role in ROLES}
        return replace(self, names=names, **roles)


def read_dataset(
    path: Path | str, classes: Collection[str] | None = None, **layout: Any
) -> Dataset:
    """Read and check the labels at `path`, keeping `classes`. `layout` takes `Layout`'s fields."""
    root, findings = Path(path).resolve(), Findings()
    return dataset_of(read_splits(root, Layout(**layout), findings), root, classes, findings)


def dataset_of(
    splits: dict[str, list[Clip]], root: Path, classes: Collection[str] | None, findings: Findings
) -> Dataset:
    found = class_names(splits)
    names = found if classes is None else list(dict.fromkeys(map(folded, classes)))
    if missing := set(names) - set(found):
        raise InputError(
            f"{root}: the labels name {', '.join(found)}, but data.classes asks for {min(missing)}."
        )
    splits = cleaned(splits, names, findings.left_out)
    train, selection, test = (
        [clip.numbered(names) for clip in splits.get(name, [])] for name in ("train", "val", "test")
    )
    if not test:
        selection, test = [], selection
    if not test:
        train, test = _hold_out(train, "test", root, findings.remarks)
    if not selection:
        train, selection = _hold_out(train, "selection", root, findings.remarks)
    findings.left_out["training boxes marked to be ignored"] += sum(
        int(clip.boxes["ignored"].sum()) for clip in train
    )
    train = [replace(clip, boxes=clip.boxes[~clip.boxes["ignored"]]) for clip in train]
    for role, clips in (("training", train), ("selection", selection), ("test", test)):
        if all(clip.boxes["ignored"].all() for clip in clips):
            raise InputError(f"{root}: the {role} clips hold no box.")
    with findings.noting_faults():
        refuse_leaks([train, selection, test])
    asked = None if classes is None else list(classes)
    labelled = [(clip.footage, clip.frames) for clip in train + selection + test]
    return Dataset(root, train, selection, test, names, findings.notes, asked, labelled)


def read_test_clips(
    path: Path | str, classes: Collection[str] | None = None, **layout: Any
) -> list[Clip]:
    """Return the clips that `read_dataset` tests on, also where there is nothing to train on."""
    root, findings = Path(path).resolve(), Findings()
    splits = read_splits(root, Layout(**layout), findings)
    found = class_names(splits)
    names = set(found) & set(map(folded, classes or found))
    if len(found) > 1 if classes is None else not names:
        raise InputError(
            f"{root}: the labels name {', '.join(found)}, and the model was trained on "
            f"{', '.join(classes or ['one class'])}."
        )
    splits = cleaned(splits, names, findings.left_out)
    return (
        splits.get("test")
        or splits.get("val")
        or _hold_out(splits.get("train", []), "test", root, [])[1]
    )


def fingerprint(clips: Sequence[Clip]) -> str:
    """Return a name that changes with any pixel or label of `clips`."""
    hashed = hashlib.sha256()
    for clip in clips:
        columns = [clip.boxes[key] for key in ("frame", "corners", "grade")]
        marks = [clip.boxes[key] for key in ("class", "ignored") if clip.boxes[key].any()]
        for values in (clip.frames, *columns, *marks):
            hashed.update(values.tobytes())
    return digest(hashed.hexdigest(), [(c.name, content_key(c.footage.files)) for c in clips])


def _hold_out(
    clips: list[Clip], role: str, root: Path, notes: list[str]
) -> tuple[list[Clip], list[Clip]]:
    """Split whole clips by a hash of their names, so that adding clips moves none of them."""
    draws = {clip.name: int(digest(role, clip.name)[:8], 16) / 2**32 for clip in clips}
    with_boxes = sorted(draws[clip.name] for clip in clips if len(clip.boxes))
    if len(with_boxes) < 2:
        raise InputError(
            f"{root}: too few training clips with boxes to set some aside for {role}. "
            "Training, selection and test each need at least one clip. Cut a long video in parts, "
            "or for photographs that look alike, set data.stills to true."
        )
    limit = min(max(HELD_OUT_SHARE, with_boxes[0]), with_boxes[-2])
    held = [clip for clip in clips if draws[clip.name] <= limit]
    notes.append(f"Set {len(held)} of {len(clips)} training clips aside for {role}.")
    return [clip for clip in clips if draws[clip.name] > limit], held

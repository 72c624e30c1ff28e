"""A data set: clips to train on, clips to choose by, and clips that only ever test."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge

from fbod.data.leaks import refuse_leaks
from fbod.data.splitting import hold_out
from fbod.diagnostics import Diagnostics
from fbod.labels.assembly import Layout
from fbod.labels.clip import Clip
from fbod.labels.labelled_frames import LabelledFrames
from fbod.labels.reading import class_names, cleaned, read_splits
from fbod.media.files import folded
from fbod.media.footage import Footage, is_still
from fbod.storage.cache import content_key
from fbod.storage.hashes import digest
from strategies.checks import check_keys, checked
from strategies.errors import InputError

ROLES = ("train", "selection", "test")
FrameStep = Annotated[int, Ge(1)]


@dataclass(frozen=True)
class Dataset:
    path: Path
    train: list[Clip]
    selection: list[Clip]
    test: list[Clip]
    names: list[str]  # of the classes, by the boxes' numbers
    notes: list[str]  # what was left out or decided while reading, for the user
    classes: list[str] | None  # the label names that were asked for
    as_read: list[tuple[Footage, np.ndarray]]  # the training and selection frames, before `every`

    @property
    def graded(self) -> bool:
        """Whether the training labels tell easy boxes from hard ones."""
        return any(clip.objects["grade"].any() for clip in self.train)

    @property
    def stills(self) -> bool:
        return all(is_still(clip.footage) for clip in self.train)

    def every(self, step: int) -> "Dataset":
        """Keep every `step`-th training and selection frame, and all test frames.

        Frames stay that are that far apart already, as those that `select` picks.
        """
        step = checked(FrameStep, step, "step")
        gaps = np.concatenate([np.diff(clip.frames) for clip in self.train + self.selection])
        lone = step * int(gaps.min()) if len(gaps) else np.inf
        train, selection = (
            [c.every(step, lone) for c in clips] for clips in (self.train, self.selection)
        )
        return replace(self, train=train, selection=selection)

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
    root, diagnostics = Path(path).expanduser().resolve(), Diagnostics()
    classes = checked(list[str] | None, classes, "classes")
    check_keys(layout, [field.name for field in fields(Layout)])
    splits = read_splits(root, Layout(**layout), diagnostics)
    names = chosen_classes(splits, classes, root)
    return dataset_of(
        cleaned(splits, names, diagnostics.left_out), names, root, classes, diagnostics
    )


def chosen_classes(
    splits: dict[str, list[Clip]], classes: Collection[str] | None, root: Path
) -> list[str]:
    found = class_names(splits)
    names = found if classes is None else list(dict.fromkeys(map(folded, classes)))
    if missing := set(names) - set(found):
        raise InputError(
            f"{root}: the labels name {', '.join(found)}, but data.classes asks for {min(missing)}."
        )
    return names


def dataset_of(
    splits: dict[str, list[Clip]],
    names: list[str],
    root: Path,
    classes: Collection[str] | None,
    diagnostics: Diagnostics,
) -> Dataset:
    train, selection, test = (
        [clip.numbered(names) for clip in splits.get(name, [])] for name in ("train", "val", "test")
    )
    if not test:
        selection, test = [], selection
    if not test:
        train, test = hold_out(train, "test", root, diagnostics.remarks)
    if not selection:
        train, selection = hold_out(train, "selection", root, diagnostics.remarks)
    for role, clips in (("training", train), ("selection", selection), ("test", test)):
        if all(clip.boxes["ignored"].all() for clip in clips):
            raise InputError(f"{root}: the {role} clips hold no box.")
    with diagnostics.catching_faults():
        refuse_leaks([train, selection, test])
    asked = None if classes is None else list(classes)
    as_read = [(clip.footage, clip.frames) for clip in train + selection]
    return Dataset(root, train, selection, test, names, diagnostics.notes, asked, as_read)


def read_test_clips(
    path: Path | str,
    classes: Collection[str] | None,
    studied: LabelledFrames,
    diagnostics: Diagnostics,
    **layout: Any,
) -> list[Clip]:
    """Return what a model may be tested on: the test split, or without one all new footage."""
    root = Path(path).resolve()
    splits = read_splits(root, Layout(**layout), diagnostics)
    found = class_names(splits)
    names = set(found) & set(map(folded, classes or found))
    if len(found) > 1 if classes is None else found and not names:
        raise InputError(
            f"{root}: the labels name {', '.join(found)}, and the model was trained on "
            f"{', '.join(classes or ['one class'])}."
        )
    splits = cleaned(splits, names, diagnostics.left_out)
    clips = splits.get("test") or splits.get("val") or _unsplit(splits, studied, root, diagnostics)
    if not studied.spans:
        diagnostics.remarks.append(
            "This model has no record of what it was trained on. If these clips were part of "
            "that, the figures flatter it."
        )
    unseen = []
    for clip in clips:
        new = np.setdiff1d(clip.frames, list(studied.frames_of(clip.footage)))
        known = len(clip.frames) - len(new)
        diagnostics.left_out["frames that the model was trained or selected on"] += known
        if len(new):
            unseen.append(clip.only(new.astype(clip.frames.dtype)))
    if not unseen:
        raise InputError(f"{root}: the model was trained or selected on all of its test frames.")
    return unseen


def _unsplit(
    splits: dict[str, list[Clip]], studied: LabelledFrames, root: Path, diagnostics: Diagnostics
) -> list[Clip]:
    """Of footage that the model knows, or may know, take only what a search would test on."""
    clips = splits.get("train", [])
    new = [clip for clip in clips if studied.spans and not studied.frames_of(clip.footage)]
    if len(new) == len(clips):
        return clips
    _, held = hold_out(clips, "test", root, [] if studied.spans else diagnostics.remarks)
    chosen = {clip.name: clip for clip in (*held, *new)}
    if studied.spans:
        diagnostics.left_out["clips that the model was trained or selected on"] += len(clips) - len(
            chosen
        )
    else:
        diagnostics.remarks.append("To test on all of it, put it in a folder called test.")
    return [chosen[clip.name] for clip in clips if clip.name in chosen]


def fingerprint(clips: Sequence[Clip]) -> str:
    """Return a name that changes with any pixel or label of `clips`."""
    hashed = hashlib.sha256()
    for clip in clips:
        columns = [clip.boxes[key] for key in ("frame", "corners", "grade")]
        marks = [clip.boxes[key] for key in ("class", "ignored", "crowd") if clip.boxes[key].any()]
        for values in (clip.frames, *columns, *marks):
            hashed.update(values.tobytes())
    return digest(hashed.hexdigest(), [(c.name, content_key(c.footage.files)) for c in clips])

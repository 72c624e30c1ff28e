"""A data set: clips to train on, clips to choose by, and clips that only ever test."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge

from fbod.data.splitting import divide_by_scene
from fbod.diagnostics import Diagnostics
from fbod.labels.assembly import Layout
from fbod.labels.clip import STRETCH, Clip
from fbod.labels.reading import Conventions, class_names, cleaned, read_splits
from fbod.media.files import folded
from fbod.media.footage import Footage, is_still
from fbod.runtime.seeds import derive_seed
from fbod.storage.cache import content_key
from fbod.storage.hashes import digest
from strategies.checks import check_keys, checked
from strategies.errors import InputError

ROLES = ("train", "selection", "test")
FrameStep = Annotated[int, Ge(1)]
MaxFrames = Annotated[int, Ge(100)]
LabelledCount = Annotated[int, Ge(1)]
MAX_TRAINING_FRAMES = 120_000
FEW_CLIPS = 20

Divide = Callable[[dict[str, list[Clip]], Path, Layout, Diagnostics], Sequence[list[Clip]]]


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
    spare_selection: bool = False  # whether it was set aside from the training clips

    @property
    def graded(self) -> bool:
        """Whether the training labels tell easy boxes from hard ones."""
        return any(clip.objects["grade"].any() for clip in self.train)

    @property
    def stills(self) -> bool:
        return all(is_still(clip.footage) for clip in self.train)

    @property
    def is_little(self) -> bool:
        """Whether the selection clips were taken from so few that training misses them."""
        return self.spare_selection and sum(bool(len(c.objects)) for c in self.train) < FEW_CLIPS

    def with_selection_trained_on(self) -> "Dataset":
        return replace(self, train=self.train + self.selection)

    def every(self, step: int) -> "Dataset":
        """Keep every `step`-th training and selection frame, and all test frames.

        Sparse labels stay: frames that are that far apart already, as those that `select` picks,
        and where most frames are empty, more of those with a box.
        """
        step = checked(FrameStep, step, "step")
        clips = self.train + self.selection
        gaps = np.concatenate([np.diff(clip.frames) for clip in clips])
        lone = step * int(gaps.min()) if len(gaps) else np.inf
        boxed = sum(len(np.unique(clip.objects["frame"])) for clip in clips)
        share = boxed / sum(len(clip.frames) for clip in clips)
        with_boxes = max(1, round(2 * share * step)) if share < 0.5 else None
        return self.changed(lambda clip: clip.every(step, lone, with_boxes))

    def at_most(self, frames: int) -> "Dataset":
        """Leave out stretches of dense labels until `frames` train, which bounds the cache.

        Neighbours share their pixels, so stretches cost less than single frames. Halving keeps what
        is cached valid when footage is added.
        """
        frames, part, thinned = checked(MaxFrames, frames, "max_frames"), 1, self
        total = kept = sum(len(clip.frames) for clip in self.train)
        while kept > frames:
            part *= 2
            thinned = self.changed(partial(_stretches, part=part))
            before, kept = kept, sum(len(clip.frames) for clip in thinned.train)
            if kept == before:
                break
        if kept == total:
            return self
        note = (
            f"Kept {kept:,} of {total:,} training frames, in even stretches. See data.max_frames."
        )
        return replace(thinned, notes=[*self.notes, note])

    def labelled_only_in(self, frames: int, seed: int = 0) -> "Dataset":
        """For studies: keep the labels of so many training frames, spread evenly over all."""
        frames = checked(LabelledCount, frames, "labelled_frames")
        ends = np.cumsum([len(clip.frames) for clip in self.train])
        start = np.random.default_rng(derive_seed(seed, "labelled frames")).random()
        kept = np.isin(np.arange(ends[-1]), ((np.arange(frames) + start) * ends[-1] // frames))
        train = []
        for clip, own, (_, as_read) in zip(
            self.train, np.split(kept, ends[:-1]), self.as_read, strict=False
        ):
            unlabelled = np.setdiff1d(np.union1d(clip.unlabelled, as_read), clip.frames[own])
            train.append(replace(clip.only(clip.frames[own]), unlabelled=unlabelled))
        return replace(self, train=train)

    def changed(self, change: Callable[[Clip], Clip]) -> "Dataset":
        """Change the training and selection clips. The test clips stay whole."""
        train, selection = list(map(change, self.train)), list(map(change, self.selection))
        return replace(self, train=train, selection=selection)

    def merged_if_listed(self) -> "Dataset":
        """For a one-class detector: the names that were asked for are all just the object."""
        if len(self.names) > 1 and self.classes is None:
            return self
        names = ["+".join(self.names)]
        roles: Any = {role: [c.numbered(names) for c in getattr(self, role)] for role in ROLES}
        return replace(self, names=names, **roles)


def _stretches(clip: Clip, part: int) -> Clip:
    """Keep one stretch in `part`. Of a clip with few boxes, all of those stay."""
    kept = np.arange(len(clip.frames)) // STRETCH % part == 0
    boxed = np.isin(clip.frames, clip.objects["frame"])
    stride = max(1, round(2 * boxed.mean() * part)) if boxed.mean() < 0.5 else part
    kept[boxed] = np.arange(boxed.sum()) // STRETCH % stride == 0
    return clip.only(clip.frames[kept])


def read_dataset(
    path: Path | str, classes: Collection[str] | None = None, **layout: Any
) -> Dataset:
    """Read and check the labels at `path`, keeping `classes`. `layout` takes `Layout`'s fields."""
    classes = checked(list[str] | None, classes, "classes")
    check_keys(layout, [field.name for field in fields(Layout)])
    return read_by(Conventions(), divide_by_scene, Path(path), classes, Layout(**layout))


def read_by(
    conventions: Conventions,
    divide: Divide,
    path: Path,
    classes: Collection[str] | None,
    layout: Layout,
) -> Dataset:
    root, diagnostics = path.expanduser().resolve(), Diagnostics()
    splits = read_splits(root, layout, diagnostics, conventions)
    names = chosen_classes(splits, classes, root)
    roles = divide(cleaned(splits, names, diagnostics.left_out), root, layout, diagnostics)
    dataset = dataset_of(roles, names, root, classes, diagnostics)
    return replace(dataset, spare_selection=not (splits.get("val") and splits.get("test")))


def chosen_classes(
    splits: dict[str, list[Clip]], classes: Collection[str] | None, root: Path
) -> list[str]:
    """Return them as the labels spell them."""
    found = {folded(name): name for name in class_names(splits)}
    if missing := [name for name in classes or () if folded(name) not in found]:
        raise InputError(
            f"{root}: the labels name {', '.join(found.values())}, but data.classes asks for "
            f"{missing[0]}."
        )
    return [
        found[key] for key in (found if classes is None else dict.fromkeys(map(folded, classes)))
    ]


def dataset_of(
    roles: Sequence[list[Clip]],
    names: list[str],
    root: Path,
    classes: Collection[str] | None,
    diagnostics: Diagnostics,
) -> Dataset:
    train, selection, test = ([clip.numbered(names) for clip in clips] for clips in roles)
    for role, clips in (("training", train), ("selection", selection), ("test", test)):
        if all(clip.boxes["ignored"].all() for clip in clips):
            raise InputError(f"{root}: the {role} clips hold no box.")
    asked = None if classes is None else list(classes)
    as_read = [(clip.footage, clip.frames) for clip in train + selection]
    train = with_unlabelled(train, selection + test)
    return Dataset(root, train, selection, test, names, diagnostics.notes, asked, as_read)


def with_unlabelled(train: list[Clip], others: list[Clip]) -> list[Clip]:
    """Note each clip's frames without labels. Footage that is also judged on lends none."""
    judged = {clip.footage.files[0] for clip in others}
    return [
        clip
        if clip.footage.files[0] in judged
        else replace(
            clip, unlabelled=np.setdiff1d(clip.footage.numbers, clip.frames).astype(np.int32)
        )
        for clip in train
    ]


def fingerprint(clips: Sequence[Clip]) -> str:
    """Return a name that changes with any pixel or label of `clips`."""
    hashed = hashlib.sha256()
    for clip in clips:
        columns = [clip.boxes[key] for key in ("frame", "corners", "grade")]
        marks = [clip.boxes[key] for key in ("class", "ignored", "crowd") if clip.boxes[key].any()]
        marks += [clip.rejected[key] for key in ("frame", "corners")]
        for values in (clip.frames, *columns, *marks):
            hashed.update(values.tobytes())
    return digest(hashed.hexdigest(), [(c.name, content_key(c.footage.files)) for c in clips])

"""A data set: clips to train on, clips to choose by, and clips that only ever test."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fbod.data.cache import content_key
from fbod.data.clip import Clip
from fbod.data.readers import read_clips
from fbod.errors import InputError
from fbod.storage import digest

HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Dataset:
    train: list[Clip]
    selection: list[Clip]
    test: list[Clip]
    notes: list[str]  # what was left out or decided while reading, for the user
    classes: list[str] | None = None  # the label names that were asked for

    @property
    def graded(self) -> bool:
        """Whether the training labels tell easy boxes from hard ones."""
        return any(clip.boxes["grade"].any() for clip in self.train)

    def every(self, step: int) -> "Dataset":
        """Keep every `step`-th training and selection frame, and all test frames."""
        train, selection = (
            [c.every(step) for c in clips] for clips in (self.train, self.selection)
        )
        return replace(self, train=train, selection=selection)


def read_dataset(path: Path | str, classes: Collection[str] | None = None) -> Dataset:
    """Read and check the labels under `path`. `classes` are the names that count as the object."""
    root = Path(path).resolve()
    notes: list[str] = []
    splits = _read_splits(root, classes, notes)
    train, selection, test = (splits.get(name, []) for name in ("train", "val", "test"))
    if not test:
        selection, test = [], selection
    if not test:
        train, test = _hold_out(train, "test", root, notes)
    if not selection:
        train, selection = _hold_out(train, "selection", root, notes)
    for role, clips in (("training", train), ("selection", selection), ("test", test)):
        if not any(len(clip.boxes) for clip in clips):
            raise InputError(f"{root}: the {role} clips hold no box.")
    dataset = Dataset(train, selection, test, notes, None if classes is None else list(classes))
    _refuse_shared_footage(dataset)
    return dataset


def read_test_clips(path: Path | str, classes: Collection[str] | None = None) -> list[Clip]:
    """Return the clips that `read_dataset` tests on, also where there is nothing to train on."""
    root = Path(path).resolve()
    splits = _read_splits(root, classes, [])
    return (
        splits.get("test") or splits.get("val") or _hold_out(splits["train"], "test", root, [])[1]
    )


def fingerprint(clips: Sequence[Clip]) -> str:
    """Return a name that changes with any pixel or label of `clips`."""
    hashed = hashlib.sha256()
    for clip in clips:
        for values in (clip.frames, *(clip.boxes[key] for key in ("frame", "corners", "grade"))):
            hashed.update(values.tobytes())
    return digest(hashed.hexdigest(), [(c.name, content_key(c.footage.files)) for c in clips])


def _read_splits(
    root: Path, classes: Collection[str] | None, notes: list[str]
) -> dict[str, list[Clip]]:
    splits = read_clips(root, notes)
    clips = [clip for split in splits.values() for clip in split]
    names = {name for clip in clips for name in clip.boxes["name"]}
    wanted = names if classes is None else {name.lower() for name in classes}
    if wanted - names or (classes is None and len(names) > 1):
        raise InputError(
            f"{root}: the labels name {', '.join(sorted(names))}. Say which of these are the "
            "object to detect, with data.classes."
        )
    left_out: Counter[str] = Counter()
    splits = {name: [_clean(c, wanted, left_out) for c in split] for name, split in splits.items()}
    notes += [f"Left out {count} {what}." for what, count in left_out.items() if count]
    return splits


def _clean(clip: Clip, classes: Collection[str], left_out: Counter[str]) -> Clip:
    boxes = clip.boxes.copy()
    corners = boxes["corners"] = boxes["corners"].clip(0, clip.footage.size * 2)
    wanted = np.array([name in classes for name in boxes["name"]], dtype=bool)
    has_area = (corners[:, 2:] > corners[:, :2]).all(1)
    left_out["boxes of other classes"] += int((~wanted).sum())
    left_out["boxes with no area inside the frame"] += int((wanted & ~has_area).sum())
    left_out["frames that have no label"] += len(clip.footage) - len(clip.frames)
    return replace(clip, boxes=boxes[wanted & has_area])


def _hold_out(
    clips: list[Clip], role: str, root: Path, notes: list[str]
) -> tuple[list[Clip], list[Clip]]:
    """Split whole clips by a hash of their names, so that adding clips moves none of them."""
    draws = {clip.name: int(digest(role, clip.name)[:8], 16) / 2**32 for clip in clips}
    with_boxes = sorted(draws[clip.name] for clip in clips if len(clip.boxes))
    if len(with_boxes) < 2:
        raise InputError(
            f"{root}: too few training clips with boxes to set some aside for {role}. "
            "Training, selection and test each need at least one clip."
        )
    limit = min(max(HELD_OUT_SHARE, with_boxes[0]), with_boxes[-2])
    held = [clip for clip in clips if draws[clip.name] <= limit]
    notes.append(f"Set {len(held)} of {len(clips)} training clips aside for {role}.")
    return [clip for clip in clips if draws[clip.name] > limit], held


def _refuse_shared_footage(dataset: Dataset) -> None:
    seen: dict[str, tuple[int, Clip]] = {}
    for role, clips in enumerate((dataset.train, dataset.selection, dataset.test)):
        for clip in clips:
            first_role, first = seen.setdefault(content_key(clip.footage.files), (role, clip))
            if first_role != role:
                raise InputError(
                    f"{first.footage.files[0]} and {clip.footage.files[0]} are the same footage "
                    "in two splits, which would flatter the results. Remove one."
                )

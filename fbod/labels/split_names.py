"""Which split a data set puts each label in. What names none is for training."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from fbod.labels.annotation import Annotation
from fbod.media.files import Files, folded, split_named

Located = Sequence[tuple[Annotation, Path]]  # with the path of its footage
NameSplits = Callable[[Located, Files], list[str]]

PLAIN_WORDS = {"", "annotations", "coco", "data", "gt", "instances", "labels", "set", "split"}


def words(name: str) -> list[str]:
    return re.split(r"[-_. ]", folded(name))


def name_splits(located: Located, files: Files) -> list[str]:
    """A word such as `test` within a longer name counts only against another split's name."""
    by_folder = [files.split_of(labels.origin) or files.split_of(path) for labels, path in located]
    named = {
        each.split or each.hint or own for (each, _), own in zip(located, by_folder, strict=True)
    }
    contrasted = len(named - {None}) > 1
    parts = _parts_of_one_set({files.parts(labels.origin.parent) for labels, _ in located})

    def hint(labels: Annotation) -> str | None:
        others = (word for word in words(labels.origin.stem) if not split_named([word]))
        return (
            labels.hint if labels.hint and (contrasted or PLAIN_WORDS.issuperset(others)) else None
        )

    return [
        labels.split or hint(labels) or own or parts.get(files.parts(labels.origin.parent), "train")
        for (labels, _), own in zip(located, by_folder, strict=True)
    ]


def _parts_of_one_set(folders: set[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """Find top folders that differ by a split's name: `VID-train`, `VID-val`, `VID-test-dev`."""
    found = {}
    for folder in folders:
        for depth, name in enumerate(folder):
            own = words(name)
            if at := next((n for n, word in enumerate(own) if split_named([word])), 0):
                found[folder] = (*folder[:depth], *own[:at]), split_named(own[at:]) or ""
                break
    kinds = set(found.values())
    several = {home for home, split in kinds if split != "train" and (home, "train") in kinds}
    return {folder: split for folder, (home, split) in found.items() if home in several}

"""Letting each training scene take the test role in turn."""

from collections import defaultdict
from dataclasses import replace

from fbod.data.dataset import Dataset
from fbod.data.scenes import scenes_of
from strategies.errors import InputError


def in_folds(dataset: Dataset, count: int, groups: list[list[str]] | None) -> list[Dataset]:
    """Return data sets that each test on some training scenes, and train on the others."""
    train, by_scene = dataset.train, defaultdict(list)
    scenes = scenes_of(train + dataset.selection + dataset.test, groups, dataset.path)
    for number, scene in enumerate(scenes[: len(train)]):
        by_scene[scene].append(number)
    boxed = [own for own in by_scene.values() if any(len(train[n].objects) for n in own)]
    if len(boxed) < count:
        raise InputError(
            f"{dataset.path}: search.folds is {count}, and that takes as many training scenes "
            f"with boxes. It has {len(boxed)}."
        )
    folds: list[set[int]] = [set() for _ in range(count)]
    for members in sorted(boxed, key=len, reverse=True):
        min(folds, key=len).update(members)
    return [
        replace(
            dataset,
            train=[clip for number, clip in enumerate(train) if number not in fold],
            test=[train[number] for number in sorted(fold)],
            as_read=[each for number, each in enumerate(dataset.as_read) if number not in fold],
        )
        for fold in folds
    ]

"""Footage that holds no object, as training clips."""

import math
from itertools import accumulate
from pathlib import Path

import numpy as np

from fbod.diagnostics import Diagnostics
from fbod.labels.clip import BOX, STRETCH, Clip
from fbod.media.sources import footage_at
from fbod.storage.hashes import file_key
from strategies.errors import InputError

MOST_SHARE = 0.3  # of the other training frames: hours of nothing must not crowd the objects out


def with_negatives(
    splits: dict[str, list[Clip]], paths: list[Path], stills: bool, diagnostics: Diagnostics
) -> dict[str, list[Clip]]:
    found = [each for path in paths for each in footage_at(path, stills, diagnostics)]
    labelled = {file_key(c.footage.files[0]): c for clips in splits.values() for c in clips}
    new = []
    for footage in found:
        if not (clip := labelled.get(file_key(footage.files[0]))):
            new.append(footage)
        elif len(clip.objects):
            raise InputError(f"{footage.path}: is among data.negatives, but has labelled objects.")
    train = list(splits.get("train", []))
    room = max(1, MOST_SHARE * sum(len(clip.frames) for clip in train))
    part = math.ceil(sum(map(len, new)) / room)
    for number, (footage, first) in enumerate(
        zip(new, accumulate(map(len, new), initial=0), strict=False), 1
    ):
        kept = np.arange(first, first + len(footage)) // STRETCH % part == 0
        if len(frames := np.array(footage.numbers, np.int32)[kept]):
            train.append(Clip(f"negative {number}", footage, frames, np.empty(0, BOX)))
    diagnostics.remarks.append(f"Clips with no object, from data.negatives: {len(new)}.")
    return splits | {"train": train}

"""Sequences of numbered images, which may be the frames of a video or only stills in a row."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from fbod.media.footage import read_image
from fbod.storage.cache import disk_cached
from strategies.errors import InputError

NUMBERED = re.compile(r"(.*?)[-_ .]*(?:frame[-_ ]*)?(\d{1,9})", re.IGNORECASE | re.DOTALL)
ROBOFLOW = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|webp))?\.rf\.[0-9a-z]{16,}", re.IGNORECASE)
CVAT_FRAME = re.compile(r"frame_\d{6}")  # its name for a video's frame, from 0
COMPARED_PAIRS = 5
THUMBNAIL = (32, 32)
ALIKE = 0.3  # the change between two thumbnails, against their contrast


def stem_and_number(stem: str) -> tuple[str, int | None]:
    """Split `bird_1_000012` into `bird_1` and 12. `frame_000012` has no name of its own."""
    match = NUMBERED.fullmatch(original_of(stem) or stem)
    return (match[1], int(match[2])) if match else (stem, None)


def original_of(stem: str) -> str | None:
    """Roboflow exports `a.jpg`, and each augmented copy of it, as `a_jpg.rf.HASH.jpg`."""
    match = ROBOFLOW.fullmatch(stem)
    return match[1] if match else None


@dataclass(frozen=True, eq=False)
class ImageSequence:
    folder: Path
    prefix: str
    numbered: list[tuple[int, Path]]  # rising

    @property
    def path(self) -> Path:
        """Where it would lie if it were a video, less the ending."""
        return self.folder / self.prefix

    def by_frame(self) -> dict[int, Path]:
        for (number, path), (same, other) in pairwise(self.numbered):
            if number == same:
                raise InputError(f"{path} and {other} are one frame. Keep one.")
        return dict(self.numbered)

    def looks_like_video(self) -> bool:
        """Names cannot tell, as cameras number their photographs too. Neighbours' pixels can."""
        pairs = [(a, b) for (_, a), (_, b) in pairwise(self.numbered)]
        return len(dict(self.numbered)) == len(self.numbered) and mostly_alike(pairs)


def mostly_alike(pairs: list[tuple[Path, Path]]) -> bool:
    sample = pairs[:: max(1, len(pairs) // COMPARED_PAIRS)][:COMPARED_PAIRS]
    return bool(sample) and disk_cached(_mostly_alike, [path for pair in sample for path in pair])


def sequences_among(images: Iterable[Path]) -> list[ImageSequence]:
    groups: dict[tuple[Path, str], list[tuple[int, Path]]] = defaultdict(list)
    for path in images:
        prefix, number = stem_and_number(path.stem)
        if number is not None:
            groups[path.parent, prefix].append((number, path))
    return [
        ImageSequence(folder, prefix, sorted(found)) for (folder, prefix), found in groups.items()
    ]


def _mostly_alike(*pairs: Path) -> bool:
    images = [read_image(path) for path in pairs]
    if len({image.shape for image in images}) > 1:
        return False
    small = np.array(
        [cv2.resize(i, THUMBNAIL, interpolation=cv2.INTER_AREA) for i in images], float
    )
    small = (small - small.mean((1, 2), keepdims=True)).reshape(-1, 2, small[0].size)
    # A median passes over the objects that moved. The floor allows for an empty sky's noise.
    change = np.median(np.abs(small[:, 0] - small[:, 1]), axis=1)
    return bool(np.median(change / (np.abs(small).mean((1, 2)) + 4)) < ALIKE)

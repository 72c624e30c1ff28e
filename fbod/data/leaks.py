"""Footage that a data set's own splits share, which would flatter the results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import scipy

from fbod.data.likeness import turns_of
from fbod.data.scenes import FROM_VIDEO, copies
from fbod.labels.assembly import Layout
from fbod.labels.clip import Clip
from fbod.labels.media_index import name_of
from fbod.media.boxes import centres
from fbod.media.files import split_named
from fbod.media.footage import Images
from fbod.media.sequences import ImageSequence, mostly_alike, original_of, stem_and_number
from strategies.errors import InputError

SAME_PLACE = 0.004  # of the frame, for the boxes of a copy
SAME_PIXELS = 0.08  # the mean difference of a copy, against its contrast
COMPARED_SIDE, COMPARED_PAIRS = 96, 200
FLATTERS = "in two splits, which would flatter the results"

Placed = Sequence[tuple[str, Clip]]  # with its split


def refuse_leaks(placed: Placed, scenes: list[int], layout: Layout) -> None:
    """With `data.groups` the user says what belongs together: only equal bytes are refused."""
    for (a, first), (b, second) in copies([clip for _, clip in placed]):
        if placed[a][0] != placed[b][0]:
            raise _copy_error(first, second)
    if layout.groups is None:
        for first, second in _altered_copies(placed, scenes):
            raise _copy_error(first, second)
        for first, second in () if layout.stills else _dealt_out(placed):
            raise InputError(
                f"{first} and {second} are frames of one clip {FLATTERS}. Put all images in one "
                "folder to have them split by clip, or if these are separate photographs, set "
                "data.stills to true."
            )


def shared_scenes(placed: Placed, scenes: list[int]) -> Iterator[str]:
    """Say which held-out clips show a scene of another split."""
    first: dict[int, tuple[str, Clip]] = {}
    sharing = defaultdict(list)
    for (split, clip), scene in zip(placed, scenes, strict=True):
        if (other := first.setdefault(scene, (split, clip)))[0] != split:
            sharing[split, other[0]].append((clip.name, other[1].name))
    for (split, other_split), ((name, other_name), *more) in sharing.items():
        yield (
            f"Of the clips in {split}, {len(more) + 1} show a scene that is also in {other_split}, "
            f"as {name} does that of {other_name}. Expect less in new scenes."
        )


def _copy_error(first: Path, second: Path) -> InputError:
    return InputError(f"{first} and {second} are the same footage {FLATTERS}. Keep each in one.")


def _altered_copies(placed: Placed, scenes: list[int]) -> Iterator[tuple[Path, Path]]:
    """Roboflow's names tell its copies. Others have the same boxes, and nearly the same pixels."""
    originals: dict[str, tuple[str, Path]] = {}
    for split, clip in placed:
        for file in clip.footage.files:
            if original := original_of(file.stem):
                other_split, other = originals.setdefault(original, (split, file))
                if other_split != split:
                    yield other, file
    boxed = [
        (split, clip, scene)
        for (split, clip), scene in zip(placed, scenes, strict=True)
        if len(clip.boxes)
    ]
    marks = np.array([(scene, *_mark(clip)) for _, clip, scene in boxed])
    pairs = sorted(scipy.spatial.KDTree(marks).query_pairs(SAME_PLACE, np.inf)) if boxed else []
    for a, b in [(a, b) for a, b in pairs if boxed[a][0] != boxed[b][0]][:COMPARED_PAIRS]:
        if _same_pixels(boxed[a][1], boxed[b][1]):
            yield boxed[a][1].footage.path, boxed[b][1].footage.path


def _mark(clip: Clip) -> list[float]:
    """Sum up its boxes in a way that no mirroring, turn or scaling changes."""
    off_centre = np.sort(np.abs(centres(clip.boxes["corners"]) / clip.footage.size - 0.5), 1)
    return [len(clip.boxes), *off_centre.mean(0), *off_centre.std(0)]


def _same_pixels(a: Clip, b: Clip) -> bool:
    def picture(clip: Clip) -> np.ndarray:
        (image,) = clip.footage.read([int(clip.boxes["frame"][0])])
        small = cv2.resize(image, (COMPARED_SIDE,) * 2, interpolation=cv2.INTER_AREA).mean(-1)
        return (small - small.mean()) / (small.std() + 1)

    other = picture(b)
    return min(np.abs(turn - other).mean() for turn in turns_of(picture(a))) < SAME_PIXELS


def _dealt_out(placed: Placed) -> Iterator[tuple[Path, Path]]:
    """Find numbered images that take turns among the splits, and look like their neighbours."""
    numbered = defaultdict(list)
    for split, clip in placed:
        for file in clip.footage.files if isinstance(clip.footage, Images) else ():
            prefix, number = stem_and_number(file.stem)
            if number is not None:
                numbered[prefix or _folder_name(file)].append((number, split, file))
    for prefix, images in numbered.items():
        turns = [(a, b) for a, b in pairwise(sorted(images)) if a[1] != b[1]]
        takes_turns = len(turns) >= len({split for _, split, _ in images})
        if takes_turns and all(a[0] != b[0] for a, b in turns):
            pairs = [(a[2], b[2]) for a, b in turns]
            if FROM_VIDEO.fullmatch(prefix) or mostly_alike(pairs):
                yield pairs[0]


def _folder_name(image: Path) -> str:
    """Images with only a number are named by their folder, unless that just names a split."""
    name = name_of(ImageSequence(image.parent, "", []))
    return "" if split_named([name]) else name

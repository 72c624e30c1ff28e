"""Finding the clips and images that show the same scene, whatever they are called."""

import filecmp
import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import scipy

from fbod.data.likeness import join_alike
from fbod.labels.clip import Clip
from fbod.media.files import folded
from fbod.media.footage import is_still
from fbod.media.sequences import original_of, stem_and_number
from fbod.media.video import Video
from fbod.runtime.limits import usable_cores
from fbod.storage.cache import disk_cached
from fbod.storage.hashes import file_key
from strategies.errors import InputError

PART = re.compile(r"(.+?)[-_. ]*(?:part|seg|segment|chunk)[-_. ]*\d+")
FROM_VIDEO = re.compile(r".+_(mp4|mov|avi|mkv|webm)", re.IGNORECASE)  # as Roboflow names frames

Owned = tuple[int, Path]  # a clip's number, and one of its files


def scenes_of(clips: Sequence[Clip], groups: list[list[str]] | None, root: Path) -> list[int]:
    """Return a number for each clip's scene. The user's `groups` replace what is found."""
    scenes = scipy.cluster.hierarchy.DisjointSet(range(len(clips)))
    for (first, _), (second, _) in copies(clips):
        scenes.merge(first, second)
    for members in _found(clips) if groups is None else _named(clips, groups, root):
        for member in members:
            scenes.merge(members[0], member)
    return [scenes[number] for number in range(len(clips))]


def copies(clips: Sequence[Clip]) -> Iterator[tuple[Owned, Owned]]:
    """Yield the files of two clips that have the same bytes. A blank frame among others is none."""
    by_size = defaultdict(list)
    for number, clip in enumerate(clips):
        for file in _telling_files(clip):
            by_size[file.stat().st_size].append((number, file))
    for alike in by_size.values():
        first: dict[str, Owned] = {}
        for own in alike if alike[0][0] != alike[-1][0] else ():
            other = first.setdefault(file_key(own[1]), own)
            if other[0] != own[0] and filecmp.cmp(other[1], own[1], shallow=False):
                yield other, own


def _telling_files(clip: Clip) -> list[Path]:
    if isinstance(clip.footage, Video) or is_still(clip.footage):
        return clip.footage.files
    return [clip.footage.file_of(frame) for frame in sorted(set(clip.boxes["frame"].tolist()))]


def _named(clips: Sequence[Clip], groups: list[list[str]], root: Path) -> Iterator[list[int]]:
    """A pattern may fit a clip's name, its file or a folder that it is in."""
    by_name = defaultdict(list)
    for number, clip in enumerate(clips):
        path = clip.footage.path
        places = (p.relative_to(root) for p in (path, *path.parents) if p.is_relative_to(root))
        for name in {clip.name, path.name, *map(str, places)}:
            by_name[folded(name)].append(number)
    for patterns in groups:
        members = []
        for pattern in map(folded, patterns):
            names = [pattern] if pattern in by_name else fnmatch.filter(by_name, pattern)
            if not names:
                raise InputError(f"{root}: data.groups names {pattern}, and it has no such clip.")
            members += [number for name in names for number in by_name[name]]
        yield members


def _found(clips: Sequence[Clip]) -> list[list[int]]:
    if len(clips) < 2:
        return []

    def group_by_pixels(*_: Path) -> list[list[int]]:
        with ThreadPoolExecutor(usable_cores()) as pool:
            looks = list(pool.map(lambda clip: clip.footage.looks(), clips))
        return join_alike(looks)

    by_source = defaultdict(list)
    for number, clip in enumerate(clips):
        by_source[source_of(clip) or number].append(number)
    ends = [clip.footage.files[end] for clip in clips for end in (0, -1)]
    return [*by_source.values(), *disk_cached(group_by_pixels, ends)]


def source_of(clip: Clip) -> str | None:
    """Return the recording or photograph that its name says it is a part or copy of."""
    if original := original_of(clip.footage.files[0].stem):
        prefix = stem_and_number(original)[0]
        return prefix if FROM_VIDEO.fullmatch(prefix) else original
    part = PART.fullmatch(folded(clip.name))
    return str(clip.footage.path.with_name(part[1].replace("/", "_"))) if part else None

"""Finding the clips and images that show the same scene, whatever they are called."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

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


def scenes_of(clips: Sequence[Clip], groups: list[list[str]] | None, root: Path) -> list[int]:
    """Return a number for each clip's scene. The user's `groups` replace what is found."""
    scenes = DisjointSet(range(len(clips)))
    for first, second in copies(clips):
        scenes.merge(first, second)
    for members in _found(clips) if groups is None else _named(clips, groups, root):
        for member in members:
            scenes.merge(members[0], member)
    return [scenes[number] for number in range(len(clips))]


def copies(clips: Sequence[Clip]) -> Iterator[tuple[int, int]]:
    """Yield the clips that share a file's bytes. A blank frame among others is no copy."""
    files = [
        (number, file, file.stat().st_size)
        for number, clip in enumerate(clips)
        for file in _telling_files(clip)
    ]
    owners = Counter(size for size, _ in {(size, number) for number, _, size in files})
    first: dict[str, int] = {}
    for number, file, size in files:
        if owners[size] > 1 and (other := first.setdefault(file_key(file), number)) != number:
            yield other, number


def _telling_files(clip: Clip) -> list[Path]:
    if isinstance(clip.footage, Video) or is_still(clip.footage):
        return clip.footage.files
    return [clip.footage.file_of(frame) for frame in sorted(set(clip.boxes["frame"].tolist()))]


def _named(clips: Sequence[Clip], groups: list[list[str]], root: Path) -> Iterator[list[int]]:
    names = [
        {
            folded(name)
            for name in (
                clip.name,
                path.name,
                *(
                    str(p.relative_to(root))
                    for p in (path, *path.parents)
                    if p.is_relative_to(root)
                ),
            )
        }
        for clip in clips
        for path in [clip.footage.path]
    ]
    for patterns in groups:
        members = []
        for pattern in map(folded, patterns):
            own = [
                n
                for n, each in enumerate(names)
                if any(name == pattern or fnmatchcase(name, pattern) for name in each)
            ]
            if not own:
                raise InputError(
                    f"{root}: data.groups names {pattern}, which is none of its clips."
                )
            members += own
        yield members


def _found(clips: Sequence[Clip]) -> list[list[int]]:
    def group_by_pixels(*_: Path) -> list[list[int]]:
        with ThreadPoolExecutor(usable_cores()) as pool:
            looks = list(pool.map(lambda clip: clip.footage.looks(), clips))
        return join_alike(looks)

    by_source = defaultdict(list)
    for number, clip in enumerate(clips):
        by_source[source_of(clip) or number].append(number)
    if len(clips) < 2:
        return []
    ends = [clip.footage.files[end] for clip in clips for end in (0, -1)]
    return [*by_source.values(), *disk_cached(group_by_pixels, ends)]


def source_of(clip: Clip) -> str | None:
    """Return the recording or photograph that its name says it is a part or copy of."""
    if original := original_of(clip.footage.files[0].stem):
        prefix = stem_and_number(original)[0]
        return prefix if FROM_VIDEO.fullmatch(prefix) else original
    part = PART.fullmatch(folded(clip.name))
    return str(clip.footage.path.with_name(part[1].replace("/", "_"))) if part else None

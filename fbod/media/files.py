"""The files under a folder, as people name them: in any letter case, among stray system files."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath

from fbod.media.footage import IMAGE_SUFFIXES
from fbod.media.video import decodes
from fbod.storage.cache import cache_folder
from fbod.storage.outputs import is_ours
from strategies.errors import InputError

VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv"}
NOT_VIDEO = IMAGE_SUFFIXES | {
    ".cache", ".csv", ".ini", ".json", ".mat", ".md", ".names", ".tsv", ".txt", ".xml", ".yaml",
    ".yml", ".zip", ".arrow", ".db", ".html", ".safetensors", ".tex",
}  # fmt: skip
TRIED_OF_A_KIND = 50
MAX_FILES = 5_000_000
STRAY_FILES = {"thumbs.db", "desktop.ini", "license", "readme"}
SYSTEM_FOLDERS = {"__macosx", "$recycle.bin", "system volume information", "@eadir"}
OUTPUT_MARKERS = {"search.json", "pyvenv.cfg"}  # a folder that holds one holds no footage
SPLIT_WORD = re.compile(r"(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?:20\d\d)?")


def folded(name: str) -> str:
    """macOS stores an accent apart from its letter, and pasted text may have other spaces."""
    return unicodedata.normalize("NFKC", name).strip().lower()


def stated_path(media: str) -> PurePosixPath:
    return PurePosixPath(media.replace("\\", "/"))


def shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False))))


def split_named(words: Iterable[str]) -> str | None:
    """Return `train`, `val` or `test`, if one of `words` names it."""
    matches = (SPLIT_WORD.fullmatch(folded(word)) for word in words)
    return next((match[match.lastindex or 0] for match in matches if match), None)


class Files:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_suffix: dict[str, list[Path]] = defaultdict(list)
        self._mounts: dict[Path, tuple[str, ...]] = {}
        self._add(root)

    def mount(self, folder: Path, archive: Path) -> None:
        """Add the files in `folder`, as if `archive` had been unpacked where it lies."""
        self._mounts[folder] = self.parts(archive.with_suffix(""))
        self._add(folder)

    def pass_over_labels(self, place: Path) -> None:
        """Forget the files at or under `place` that are no footage."""
        for suffix in self._by_suffix.keys() & NOT_VIDEO - IMAGE_SUFFIXES:
            paths = self._by_suffix[suffix]
            paths[:] = [path for path in paths if not path.is_relative_to(place)]

    def ending(self, suffixes: Collection[str]) -> list[Path]:
        return [path for suffix in sorted(suffixes) for path in self._by_suffix.get(suffix, [])]

    @cached_property
    def videos(self) -> list[Path]:
        """Whatever decodes, and what is named as a video, so that its damage is reported."""
        found = self.ending(VIDEO_SUFFIXES)
        for suffix in sorted(self._by_suffix.keys() - VIDEO_SUFFIXES - NOT_VIDEO):
            paths = self._by_suffix[suffix]
            if any(map(decodes, paths[:: -(-len(paths) // TRIED_OF_A_KIND)])):
                found += filter(decodes, paths)
        return [video for video in found if not is_ours(video)]  # as from `detect --annotated`

    def count_passed_over(self, left_out: Counter[str]) -> None:
        videos = set(self.videos)
        if others := [
            p for p in self.ending(self._by_suffix.keys() - NOT_VIDEO) if p not in videos
        ]:
            kind = "files that are no video, or that fbod-search drew on"
            left_out[f"{kind}, such as {others[0].name}"] += len(others)

    def parts(self, path: Path) -> tuple[str, ...]:
        """Return the folders between the root and `path`, then its name."""
        for folder in (path, *path.parents) if self._mounts else ():
            if folder in self._mounts:
                return self._mounts[folder] + path.parts[len(folder.parts) :]
        is_inside = path.parts[: len(self.root.parts)] == self.root.parts
        return path.parts[len(self.root.parts) if is_inside else 1 :]

    def _add(self, root: Path) -> None:
        total = sum(map(len, self._by_suffix.values()))
        for folder, subfolders, names in os.walk(root, onerror=_refuse, followlinks=True):
            here = Path(folder)
            if here != root and (OUTPUT_MARKERS.intersection(names) or _is_elsewhere(here)):
                subfolders.clear()
                continue
            subfolders[:] = sorted(
                name for name in subfolders if name[0] != "." and name.lower() not in SYSTEM_FOLDERS
            )
            if (total := total + len(names)) > MAX_FILES:
                raise InputError(f"{root}: holds more than the limit of {MAX_FILES:,} files.")
            for name in sorted(names):
                if name[0] not in ".~" and name.lower() not in STRAY_FILES:
                    suffix = name[name.rfind(".") :].lower() if "." in name else ""
                    self._by_suffix[suffix].append(here / name)

    def split_of(self, path: Path) -> str | None:
        return split_named(self.parts(path)[:-1])


def by_folder(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    folders: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        folders[path.parent].append(path)
    return folders


def _is_elsewhere(folder: Path) -> bool:
    """A link that leads back up, or the cache, which holds the files of unpacked archives."""
    if folder.name == "unpacked" and folder.parent.resolve() == cache_folder():
        return True
    return folder.is_symlink() and any(map(folder.samefile, folder.parents))


def _refuse(error: OSError) -> None:
    if not str(error.filename).endswith("lost+found"):
        raise InputError(f"{error.filename}: cannot be listed ({error.strerror}).")

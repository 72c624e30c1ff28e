"""The files under a folder, as people name them: in any letter case, among stray system files."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from strategies.errors import InputError

MAX_FILES = 5_000_000
SYSTEM_FOLDERS = {"__macosx", "$recycle.bin", "system volume information", "@eadir"}
OUTPUT_MARKERS = {"search.json", "pyvenv.cfg"}  # a folder that holds one holds no footage
SPLIT_WORD = re.compile(r"(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?:20\d\d)?")


def folded(name: str) -> str:
    """macOS stores an accent apart from its letter, and pasted text may have other spaces."""
    return unicodedata.normalize("NFKC", name).strip().lower()


def split_named(words: Iterable[str]) -> str | None:
    """Return `train`, `val` or `test`, if one of `words` names it."""
    matches = (SPLIT_WORD.fullmatch(folded(word)) for word in words)
    return next((match[match.lastindex or 0] for match in matches if match), None)


class Files:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_suffix: dict[str, list[Path]] = defaultdict(list)
        total = 0
        for folder, subfolders, names in os.walk(root, onerror=_refuse, followlinks=True):
            here = Path(folder)
            if here != root and (OUTPUT_MARKERS.intersection(names) or _leads_back(here)):
                subfolders.clear()
                continue
            subfolders[:] = sorted(
                name for name in subfolders if name[0] != "." and name.lower() not in SYSTEM_FOLDERS
            )
            if (total := total + len(names)) > MAX_FILES:
                raise InputError(f"{root}: holds more than the limit of {MAX_FILES:,} files.")
            for name in sorted(names):
                if name[0] not in ".~":
                    self._by_suffix[name[name.rfind(".") :].lower()].append(here / name)

    def ending(self, suffixes: Collection[str]) -> list[Path]:
        return [path for suffix in sorted(suffixes) for path in self._by_suffix.get(suffix, [])]

    def parts(self, path: Path) -> tuple[str, ...]:
        """Return the folders between the root and `path`, then its name."""
        return path.parts[len(self.root.parts) :]

    def split_of(self, path: Path) -> str | None:
        return split_named(self.parts(path)[:-1])


def by_folder(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    folders: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        folders[path.parent].append(path)
    return folders


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and any(map(folder.samefile, folder.parents))


def _refuse(error: OSError) -> None:
    if not str(error.filename).endswith("lost+found"):
        raise InputError(f"{error.filename}: cannot be listed ({error.strerror}).")

"""Finding files the way people name them: in any letter case, among stray system files."""

from collections.abc import Collection
from pathlib import Path

from fbod.errors import InputError

SPLIT_NAMES = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def subfolders(folder: Path | None) -> dict[str, Path]:
    """Return the folders in `folder` by lower-case name."""
    return {path.name.lower(): path for path in folder.iterdir() if path.is_dir()} if folder else {}


def split_folders(folder: Path | None) -> dict[str, Path]:
    """Return those of `train`, `val` and `test` that `folder` has."""
    found: dict[str, Path] = {}
    for name, path in subfolders(folder).items():
        if name in SPLIT_NAMES and found.setdefault(SPLIT_NAMES[name], path) != path:
            raise InputError(f"{path} and {found[SPLIT_NAMES[name]]} name one split. Keep one.")
    return found


def files_by_stem(folder: Path | None, suffixes: Collection[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in folder.iterdir() if folder else []:
        wanted = path.suffix.lower() in suffixes and not path.name.startswith(".")
        if wanted and found.setdefault(path.stem, path) != path:
            raise InputError(f"{path} and {found[path.stem]} differ only in ending. Keep one.")
    return dict(sorted(found.items()))

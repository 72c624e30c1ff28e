"""Outputs that replace only what the product wrote, as it wrote it.

Beside each output, `.written/NAME` holds its hash. Any other file of that name is the user's.
"""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from fbod.storage.atomic import atomic_write, write_text
from fbod.storage.hashes import file_hash
from strategies.errors import InputError

RECORDS, KEPT = ".written", "kept"
MAY_BE_EDITED = "may hold your changes"


def is_ours(path: Path) -> bool:
    record = _record_of(path)
    if path.is_symlink() or not (path.is_file() and record.is_file()):
        return False
    return file_hash(path).encode() in record.read_bytes()


def refuse_foreign(path: Path) -> None:
    if _is_foreign(path):
        raise InputError(
            f"{path}: is already there, and is not an unchanged output of fbod-search. It is left "
            "as it is. Choose another name, or move it away."
        )


@contextmanager
def output(path: Path) -> Iterator[Path]:
    """Yield a draft of `path`. A file of the user's that is in its way is moved to `kept/`."""
    with atomic_write(path) as draft:
        yield draft
        hashes = [file_hash(draft)]
        if is_ours(path):
            hashes.append(file_hash(path))
        elif _is_foreign(path) and not (path.is_file() and file_hash(path) in hashes):
            keep_aside(path, MAY_BE_EDITED)
        # Both, and before the renaming: a kill at any moment leaves a file that is known.
        write_text(_record_of(path), "\n".join(hashes), durable=False)


@contextmanager
def growing_output(path: Path) -> Iterator[Path]:
    """For a live stream's table, which others read as it grows, and no run can bring back."""
    if path.exists() and path.stat().st_size:
        keep_aside(path, "is from an earlier run")
    try:
        yield path
    finally:
        if path.exists():
            write_text(_record_of(path), f"{file_hash(path)}\n", durable=False)


def replace_outputs(new: Path, folder: Path, last: str) -> None:
    """Move the files of `new` into `folder`, in place of its outputs. The user's files there stay.

    Until all are in, the file `last` is missing, so that a mix of old and new is never read.
    """
    files = [path.relative_to(new) for path in new.rglob("*") if path.is_file()]
    for stale in {*recorded(folder), folder / last} - {
        folder / f for f in files if f != Path(last)
    }:
        remove_if_ours(stale)
    if _is_foreign(folder / last):
        keep_aside(folder / last, MAY_BE_EDITED)
    for file in sorted(files, key=lambda file: file == Path(last)):
        with output(folder / file) as draft:
            shutil.move(new / file, draft)


def remove_if_ours(path: Path) -> None:
    if is_ours(path):
        path.unlink()
        _record_of(path).unlink()


def recorded(folder: Path) -> list[Path]:
    """Return the outputs that were written in or below `folder`, and are still there."""
    paths = (record.parents[1] / record.name for record in folder.rglob(f"{RECORDS}/[!.]*"))
    return sorted(path for path in paths if path.exists())


def keep_aside(path: Path, reason: str) -> None:
    names = (f"{path.stem}-{number}{path.suffix}" for number in count(1))
    kept = next(each for name in names if not (each := path.parent / KEPT / name).exists())
    kept.parent.mkdir(exist_ok=True)
    path.rename(kept)
    logging.getLogger("fbod").warning("%s %s. It is kept as %s.", path, reason, kept)


def _is_foreign(path: Path) -> bool:
    is_empty = path.is_file() and not path.is_symlink() and not path.stat().st_size
    return os.path.lexists(path) and not is_empty and not is_ours(path)


def _record_of(path: Path) -> Path:
    return path.parent / RECORDS / path.name

"""Files that are whole or absent: written as a draft, then renamed."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")


@contextmanager
def atomic_write(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a draft path for a file or a new folder, and rename it to `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_of(path)
    try:
        yield draft
        if durable and draft.is_file():  # else a power cut could leave the new name on no content
            with draft.open("rb") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno:
            error.filename = str(error.filename or draft).replace(str(draft), str(path))
        raise
    finally:
        _remove(draft)


@contextmanager
def draft_folder(beside: Path) -> Iterator[Path]:
    """Yield a folder for passing use, which `remove_drafts` finds after a kill."""
    (folder := draft_of(beside)).mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def drafts(folder: Path, name: str = "*") -> list[Path]:
    return list(folder.glob(f".{name}.{'[0-9a-f]' * 8}.part"))


def remove_drafts(folder: Path, name: str = "*") -> None:
    """Clear up after a process that was killed. Nothing else may be writing them."""
    for draft in drafts(folder, name):
        _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str, durable: bool = True) -> None:
    with atomic_write(path, durable) as draft:
        draft.write_text(text, "utf-8", "backslashreplace", newline="")

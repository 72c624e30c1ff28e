"""ZIP files, unpacked into the cache. The user's folder is never written to."""

import fcntl
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from filelock import FileLock

from fbod.storage.atomic import atomic_write, remove_drafts
from fbod.storage.cache import NAME, cache_folder, content_key
from fbod.storage.hashes import digest
from strategies.errors import InputError

MAX_GROWTH, ALWAYS_UNPACKED_BYTES = 100, 2**30  # images and video hardly shrink in a ZIP file


def members(archive: Path) -> list[ZipInfo]:
    with _opened(archive) as zipped:
        return [member for member in zipped.infolist() if not member.is_dir()]


def unpacked(archive: Path) -> Path:
    """Return a folder with its files, named as it is."""
    home = cache_folder() / "unpacked" / digest(content_key([archive]), archive.stem)
    home.parent.mkdir(parents=True, exist_ok=True)
    _hold(home.parent)
    inside, folder = members(archive), home / archive.stem
    with FileLock(home.with_suffix(".lock")):
        present = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        if present != (size := sum(member.file_size for member in inside)):
            if size > max(ALWAYS_UNPACKED_BYTES, MAX_GROWTH * archive.stat().st_size):
                raise InputError(
                    f"{archive}: would grow to {size / 1e9:.0f} GB. Unpack it yourself."
                )
            shutil.rmtree(home, ignore_errors=True)
            remove_drafts(home.parent, home.name)
            with atomic_write(home) as draft, _opened(archive) as zipped:
                zipped.extractall(draft / archive.stem)  # which keeps every path inside
    return folder


def unpacked_bytes() -> int:
    return sum(path.stat().st_size for path in cache_folder().glob(f"unpacked/{NAME}/**/*"))


def clear_unpacked() -> None:
    """Unless another process reads from them."""
    with suppress(FileNotFoundError, BlockingIOError):
        lock = _hold(cache_folder() / "unpacked")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for folder in cache_folder().glob(f"unpacked/{NAME}"):
            shutil.rmtree(folder)
        fcntl.flock(lock, fcntl.LOCK_SH)


@cache
def _hold(folder: Path) -> int:
    """Mark the folder as in use, for as long as this process lives."""
    fcntl.flock(lock := os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)
    return lock


@contextmanager
def _opened(archive: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(archive) as zipped:
            yield zipped
    except (BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # the last for a password
        raise InputError(f"{archive}: cannot be unpacked ({str(error)[:100]}).") from error

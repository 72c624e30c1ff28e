"""The cache folder: its bound, and facts about files that are worked out once. Safe to delete."""

import io
import os
import re
import shutil
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from fbod.storage.atomic import atomic_write, drafts
from fbod.storage.formats import read_json, write_json
from fbod.storage.hashes import digest, file_hash
from strategies.errors import InputError

LIMIT, USUAL_LIMIT = "FBOD_SEARCH_CACHE_GB", 20
NAME = "[0-9a-f]" * len(digest())


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "fbod-search"
    return Path(os.environ.get("FBOD_SEARCH_CACHE") or default).expanduser().resolve()


def cache_limit() -> float:
    text = os.environ.get(LIMIT) or str(USUAL_LIMIT)
    if not re.fullmatch(r"\d+\.?\d*", text):
        raise InputError(f"{LIMIT} is {text!r}, and should be a number of gigabytes.")
    return float(text) * 1e9


def cache_files() -> list[Path]:
    """Return what may be deleted at any time: a process that has one open keeps its content."""
    patterns = f"frames/{NAME}.rgb", f"facts/{NAME}.json", f"facts/{NAME}.npz"
    return [path for pattern in patterns for path in cache_folder().glob(pattern)]


def clear_cache() -> None:
    """Also remove the drafts of killed processes: one that is being written is touched often."""
    left = drafts(cache_folder() / "frames", f"{NAME}.rgb")
    for path in cache_files() + [p for p in left if time.time() - p.stat().st_mtime > 600]:
        path.unlink(missing_ok=True)


def make_room(needed: int, in_use: Collection[Path]) -> int:
    """Delete what was least lately used until `needed` bytes more fit. Return the disk's room."""
    files = []
    for path in cache_files():
        with suppress(FileNotFoundError):
            files.append((path.stat().st_mtime_ns, path.stat().st_size, path))
    over_limit = sum(size for _, size, _ in files) + needed - cache_limit()
    excess = max(over_limit, needed - shutil.disk_usage(cache_folder()).free)
    for _, size, path in sorted(files):
        if excess > 0 and path not in in_use:
            path.unlink(missing_ok=True)
            excess -= size
    return shutil.disk_usage(cache_folder()).free


def disk_cached(function: Callable[..., Any], files: Sequence[Path], *more: Any) -> Any:
    """Return the JSON-like `function(*files)`, calling it again only if a file was touched.

    `more` is whatever else its value depends on.
    """
    path = _fact(function, files, more).with_suffix(".json")
    with suppress(InputError):
        return _used(path, read_json(path)["value"])
    value = function(*files)
    write_json(path, {"value": value}, durable=False)
    return value


def disk_cached_arrays(
    function: Callable[..., dict[str, np.ndarray]], files: Sequence[Path], *more: Any
) -> dict[str, np.ndarray]:
    path = _fact(function, files, more).with_suffix(".npz")
    with suppress(OSError, ValueError, EOFError, BadZipFile):
        return _used(path, dict(np.load(io.BytesIO(path.read_bytes()))))
    arrays: Any = function(*files)
    with atomic_write(path, durable=False) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)
    return arrays


def content_key(files: Sequence[Path]) -> str:
    """Return a name for the bytes in `files`, wherever they lie."""
    return disk_cached(_hash_contents, files)


def _fact(function: Callable[..., Any], files: Sequence[Path], more: tuple[Any, ...]) -> Path:
    stats = [(str(file.absolute()), file.stat()) for file in files]
    # Copying tools restore the modification time, but nothing restores the change time.
    signature = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
    return cache_folder() / "facts" / digest(function.__name__, signature, *more)


def _used[Value](path: Path, value: Value) -> Value:
    with suppress(OSError):
        os.utime(path)
    return value


def _hash_contents(*files: Path) -> str:
    return digest(list(map(file_hash, files)))

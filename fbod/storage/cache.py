"""The cache folder, and facts about files that are worked out once. Safe to delete."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fbod.storage.formats import read_json, write_json
from fbod.storage.hashes import digest, file_hash
from strategies.errors import InputError


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "fbod-search"
    return Path(os.environ.get("FBOD_SEARCH_CACHE") or default).expanduser().resolve()


def disk_cached(function: Callable[..., Any], files: Sequence[Path]) -> Any:
    """Return the JSON-like `function(*files)`, calling it again only if a file was touched."""
    stats = [(str(file.absolute()), file.stat()) for file in files]
    # Copying tools restore the modification time, but nothing restores the change time.
    signature = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
    path = cache_folder() / "facts" / f"{digest(function.__name__, signature)}.json"
    with suppress(InputError):
        return read_json(path)["value"]
    value = function(*files)
    write_json(path, {"value": value}, durable=False)
    return value


def content_key(files: Sequence[Path]) -> str:
    """Return a name for the bytes in `files`, wherever they lie."""
    return disk_cached(_hash_contents, files)


def _hash_contents(*files: Path) -> str:
    return digest(list(map(file_hash, files)))

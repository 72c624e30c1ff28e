"""Files that are whole or absent, and that carry a format version."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor

from fbod.errors import DamagedFile, InputError

FORMAT_VERSION = 4
MALFORMED = (ValueError, KeyError, TypeError, AttributeError, RecursionError, SafetensorError)


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")


@contextmanager
def published(path: Path, durable: bool = True) -> Iterator[Path]:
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
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: Any) -> str:
    """Return a short name for JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def write_text(path: Path, text: str, durable: bool = True) -> None:
    with published(path, durable) as draft:
        draft.write_text(text, "utf-8", "backslashreplace", newline="")


def write_json(path: Path, content: Mapping[str, Any], durable: bool = True) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1)
    write_text(path, text + "\n", durable)


def read_json(path: Path) -> dict[str, Any]:
    with _parsing(path):
        content = json.loads(path.read_bytes())
        version = int(content.pop("format_version"))
    _check_version(path, version)
    return content


def format_of(path: Path) -> int:
    return int(json.loads(path.read_bytes())["format_version"])


def write_table(path: Path, table: pa.Table, compressed: bool = False) -> None:
    """Write an Arrow IPC file."""
    metadata = {**(table.schema.metadata or {}), b"format_version": str(FORMAT_VERSION)}
    table = table.replace_schema_metadata(metadata)
    options = pa.ipc.IpcWriteOptions(compression="zstd" if compressed else None)
    with published(path) as draft, pa.ipc.new_file(draft, table.schema, options=options) as writer:
        writer.write_table(table)


def write_tensors(path: Path, tensors: dict[str, Tensor], **metadata: str) -> None:
    # By way of bytes: safetensors' own writer would hide a full disk behind an error of its own.
    with published(path) as draft:
        draft.write_bytes(save(tensors, {"format_version": str(FORMAT_VERSION), **metadata}))


def read_table(path: Path) -> pa.Table:
    with _parsing(path):
        table = pa.ipc.open_file(path.read_bytes()).read_all()
        version = int(table.schema.metadata[b"format_version"])
    _check_version(path, version)
    return table


def read_tensors(path: Path) -> dict[str, Tensor]:
    with _parsing(path):
        return load(path.read_bytes())


def is_whole(path: Path) -> bool:
    """Whether a JSON, Arrow or safetensors file is there and can be read."""
    try:
        if path.suffix == ".safetensors":
            with _parsing(path), safe_open(path, "pt"):  # its header accounts for every byte
                pass
        else:
            (read_json if path.suffix == ".json" else read_table)(path)
    except DamagedFile:
        return False
    return True


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, *MALFORMED) as error:
        # Arrow reports some damage as an OSError with no number.
        if isinstance(error, OSError) and error.errno not in (None, errno.ENOENT, errno.ENOTDIR):
            raise
        cause = getattr(error, "strerror", None) or error
        raise DamagedFile(f"{path}: missing, damaged or not from fbod-search ({cause}).") from error


def _check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade fbod-search."
        )

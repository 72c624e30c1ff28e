"""Files that are whole or absent, and that carry a format version."""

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
from safetensors.torch import save
from torch import Tensor

from fbod.errors import InputError

FORMAT_VERSION = 3


@contextmanager
def published(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a draft path for a file or folder, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, old = (path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part") for _ in range(2))
    try:
        yield draft
        if draft.is_dir() and path.exists():
            path.rename(old)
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
        _remove(old)


def remove_drafts(folder: Path, name: str = "*") -> None:
    """Clear up after a process that was killed. Nothing else may be writing them."""
    for draft in folder.glob(f".{name}.*.part"):
        _remove(draft)


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def digest(*values: Any) -> str:
    """Return a short name for JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def write_text(path: Path, text: str, durable: bool = True) -> None:
    with published(path, durable) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Mapping[str, Any], durable: bool = True) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1)
    write_text(path, text + "\n", durable)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = int(content.pop("format_version"))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: missing, damaged or not from fbod-search ({error})") from error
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
    with pa.OSFile(str(path)) as file:
        table = pa.ipc.open_file(file).read_all()
    _check_version(path, int(table.schema.metadata[b"format_version"]))
    return table


def _check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade fbod-search."
        )

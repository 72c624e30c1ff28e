"""Files that are whole or absent, and that carry a format version."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from fbod.errors import InputError

FORMAT_VERSION = 1


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """Yield a draft path for a file or folder, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield draft
        if draft.is_dir() and path.exists():
            shutil.rmtree(path)
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def digest(*values: Any) -> str:
    """Return a short name for JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def write_text(path: Path, text: str) -> None:
    with published(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = int(content.pop("format_version"))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: missing, damaged or not from fbod-search ({error})") from error
    _check_version(path, version)
    return content


def write_table(path: Path, table: pa.Table, compressed: bool = False) -> None:
    """Write an Arrow IPC file."""
    metadata = {**(table.schema.metadata or {}), b"format_version": str(FORMAT_VERSION)}
    table = table.replace_schema_metadata(metadata)
    options = pa.ipc.IpcWriteOptions(compression="zstd" if compressed else None)
    with published(path) as draft, pa.ipc.new_file(draft, table.schema, options=options) as writer:
        writer.write_table(table)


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

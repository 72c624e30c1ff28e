"""JSON, Arrow and tensor files that carry a format version."""

import errno
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor

from fbod.errors import DamagedFile
from fbod.storage.atomic import atomic_write, write_text
from strategies.errors import InputError

FORMAT_VERSION = 4
MALFORMED = (ValueError, KeyError, TypeError, AttributeError, RecursionError, SafetensorError)


def write_json(path: Path, content: Mapping[str, Any], durable: bool = True) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1)
    write_text(path, text + "\n", durable)


def read_json(path: Path) -> dict[str, Any]:
    with _parsing(path):
        content = json.loads(path.read_bytes())
        version = int(content.pop("format_version"))
    _check_version(path, version)
    return content


def write_table(path: Path, table: pa.Table, compressed: bool = False) -> None:
    """Write an Arrow IPC file."""
    metadata = {**(table.schema.metadata or {}), b"format_version": str(FORMAT_VERSION)}
    table = table.replace_schema_metadata(metadata)
    options = pa.ipc.IpcWriteOptions(compression="zstd" if compressed else None)
    with (
        atomic_write(path) as draft,
        pa.ipc.new_file(draft, table.schema, options=options) as writer,
    ):
        writer.write_table(table)


def write_tensors(path: Path, tensors: dict[str, Tensor], **metadata: str) -> None:
    # By way of bytes: safetensors' own writer would hide a full disk behind an error of its own.
    with atomic_write(path) as draft:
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

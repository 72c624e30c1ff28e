"""Checks, before a command's work, that its outputs would destroy nothing."""

from pathlib import Path

from fbod.storage.outputs import refuse_foreign
from strategies.errors import InputError


def refuse_overwriting(*outputs: Path | None) -> None:
    paths = [path for path in outputs if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"{paths[0]}: two outputs cannot be one file.")
    for path in paths:
        refuse_foreign(path)


def require_empty(folder: Path | None) -> None:
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: is not an empty folder. Choose another.")

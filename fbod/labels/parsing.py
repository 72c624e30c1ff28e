"""Opening label files: within limits, and with errors that name the file."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from charset_normalizer import from_bytes

from fbod.media.files import Files, by_folder, folded
from fbod.media.footage import IMAGE_SUFFIXES
from strategies.errors import InputError

MAX_BYTES = 512 * 2**20
HEAD_BYTES = 2**16
SAMPLED_PER_FOLDER = 5
MALFORMED = (ValueError, TypeError, AttributeError, ArithmeticError, SyntaxError, csv.Error)


@contextmanager
def label_errors(path: Path) -> Iterator[None]:
    """Turn what a reader stumbles over into a message."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path}: bad labels: {error} is missing.") from error
    except RecursionError as error:
        raise InputError(f"{path}: bad labels: nested too deeply.") from error
    except (*MALFORMED, LookupError) as error:
        raise InputError(f"{path}: bad labels: {str(error)[:300]}.") from error


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    if path.stat().st_size > limit:
        raise InputError(f"{path}: larger than the limit of {limit / 2**20:g} MiB.")
    return path.read_bytes()


def decoded(content: bytes) -> str:
    """Decode text as editors and spreadsheets save it."""
    text = from_bytes(content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise ValueError("not text in UTF-8, UTF-16 or Windows-1252")
    return str(text)


def read_lines(path: Path, limit: int = MAX_BYTES) -> list[str]:
    """Return the lines that are not blank."""
    return [line.strip() for line in decoded(read_bytes(path, limit)).splitlines() if line.strip()]


def read_rows(path: Path) -> list[list[str]]:
    """Return the cells of a table with no header. Beside `;` or a tab, a comma is a decimal one."""
    rows = []
    for line in read_lines(path):
        line = line.replace('"', "")
        line = line.replace(",", ".") if re.search(r"[;\t]\s*\S", line) else line
        if (cells := line.rstrip(",; \t")) and not line.startswith("```"):
            rows.append(re.split(r" *[,;\t] *| +", cells))
    # A title has words, where even a row with a spoilt cell is mostly numbers.
    return list(
        dropwhile(lambda row: 2 * sum(cell[:1].isdigit() for cell in row) <= len(row), rows)
    )


def read_json(path: Path) -> Any:
    return json.loads(read_bytes(path))


def read_xml(path: Path, outer: str, limit: int = MAX_BYTES) -> ElementTree.Element:
    """Expat refuses entities that expand without bound, and never fetches one."""
    root = ElementTree.fromstring(read_bytes(path, limit))
    if root.tag != outer:
        raise ValueError(f"the outer element is <{root.tag}>, not <{outer}>")
    return root


def begins_like(path: Path, pattern: str) -> bool:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES).replace(b"\0", b"")  # which makes UTF-16 searchable too
    return re.search(pattern.encode(), head) is not None


def files_like(files: Files, suffix: str, pattern: str) -> list[Path]:
    """For a format with a file per data set or video."""
    return [
        path
        for paths in by_folder(files.ending({suffix})).values()
        if len(paths) < 1000 or any(begins_like(p, pattern) for p in _sample(paths))
        for path in paths
        if begins_like(path, pattern)
    ]


def with_their_kind(claimed: list[Path], files: Files) -> list[Path]:
    """For a format with a file per video: add those beside them that are named as footage is."""
    folders = set(by_folder(claimed))
    footage = [*files.videos, *by_folder(files.ending(IMAGE_SUFFIXES))] if claimed else []
    names = {folded(path.stem) for path in footage}
    others = (p for p in files.ending({".txt"}) if p.parent in folders and folded(p.stem) in names)
    return sorted({*claimed, *others})


def folders_like(paths: list[Path], pattern: str) -> list[Path]:
    """For a format with a file per image: whole folders, so that a damaged file is not missed."""
    return [
        path
        for together in by_folder(paths).values()
        if any(begins_like(path, pattern) for path in _sample(together))
        for path in together
    ]


def _sample(paths: list[Path]) -> list[Path]:
    return paths[:: max(1, len(paths) // SAMPLED_PER_FOLDER)]

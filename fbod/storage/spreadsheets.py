"""Writing tables in which no text can run as a spreadsheet's formula."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from fbod.storage.atomic import atomic_write

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def csv_rows(
    path: Path, columns: Sequence[str], live: bool = False
) -> Iterator[Callable[[Iterable[Any]], object]]:
    """Yield what writes a row. The file appears when it is whole, or if `live`, row by row."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        nullcontext(path) if live else atomic_write(path) as draft,
        draft.open("w", 1 if live else -1, "utf-8", "surrogateescape", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        yield lambda row: writer.writerow(map(_inert, row))


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with csv_rows(path, columns) as write:
        for row in rows:
            write(row.get(column, "") for column in columns)


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def as_typed(cell: str) -> str:
    """Undo `_inert`."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell

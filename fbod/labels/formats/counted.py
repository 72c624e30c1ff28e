"""Drone-vs-Bird and NPS-Drones: a file per video, and in a row a frame, a count and its boxes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation, Format, Label, corners_of, frame_number
from fbod.labels.parsing import files_like, label_errors, read_rows, with_their_kind
from fbod.media.files import Files, by_folder
from strategies.errors import InputError

LIKE = r'(?m)^\W*\d+"?[ ,;\t]+"?\d+(?![.\d])'
UNMARKED = "A row with a count of 0 is a frame labelled empty; a frame with no row is unlabelled."


def _claim(files: Files, as_corners: bool) -> list[Path]:
    """Only NPS-Drones has corners, so only its second pair of numbers always exceeds the first."""
    claimed = []
    for paths in by_folder(files_like(files, ".txt", LIKE)).values():
        for path in paths[:5]:
            with suppress(InputError), label_errors(path):
                boxes = [box for row in read_rows(path)[:500] for box in _boxes(row)]
                if boxes:
                    rising = all(
                        x2 > x1 and y2 > y1 and not name for (x1, y1, x2, y2), name in boxes
                    )
                    claimed += paths if rising == as_corners else []
                    break
    return with_their_kind(claimed, files)


def _boxes(row: list[str]) -> list[tuple[list[float], str]]:
    count, cells = frame_number(row[1]), row[2:]
    width = 5 if cells[4:] and cells[4][:1].isalpha() else 4
    if len(cells) != count * width:
        raise ValueError(f"the row of frame {row[0]} does not hold its {count} boxes")
    boxes = (cells[start : start + width] for start in range(0, len(cells), width))
    return [(list(map(float, box[:4])), "".join(box[4:])) for box in boxes]


def _read(path: Path, files: Files, _: Diagnostics, as_corners: bool) -> Iterator[Annotation]:
    frames: dict[int, list[Label]] = {}
    for row in read_rows(path):
        frames.setdefault(frame_number(row[0]), []).extend(
            Label.of(box if as_corners else corners_of(*box), name or "drone")
            for box, name in _boxes(row)
        )
    yield Annotation(path, path.name, frames, "number")


DRONE_VS_BIRD, NPS_DRONES = (
    Format(name, partial(_claim, as_corners=corners), partial(_read, as_corners=corners), UNMARKED)
    for name, corners in (("drone-vs-bird", False), ("nps-drones", True))
)

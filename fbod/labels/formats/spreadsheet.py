"""A plain CSV of `video, frame, x1, y1, x2, y2`, perhaps with `class`, `grade` and `split`.

An `ignored` of 1 marks a box that is neither object nor background. A table of points has `x` and
`y` for the corners. TrackNet has one for each video, of its name. A review's file has a `decision`.
"""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation, Format, Label, frame_number
from fbod.labels.clip import ANY_CLASS, HARDEST_GRADE, NOTHING
from fbod.labels.parsing import decoded, files_like, read_bytes
from fbod.labels.split_names import words
from fbod.media.files import Files, folded, split_named, stated_path
from fbod.media.footage import IMAGE_SUFFIXES
from fbod.storage.spreadsheets import as_typed

CORNERS = ("x1", "y1", "x2", "y2")
OF_BOXES, OF_POINTS = {"video", "frame", *CORNERS}, {"frame", "x", "y"}
SYNONYMS = {"path": "video", "clip": "video", "label": "class", "ball": "visibility"}
SEPARATORS = ",;\t|"
TITLE_ROWS = 50


def _claim(files: Files) -> list[Path]:
    """A table with scores is what a detector found, not labels."""
    header = r"(?im)^(?!.*\b(score|\w*confidence)\b)(?=.*\bframe\b)"
    header += r"(.*\bx1\b|(?!.*\b(w|width)\b)(?=.*\bx\b).*\by\b)"
    return [path for end in (".csv", ".tsv", ".txt") for path in files_like(files, end, header)]


def _read(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    videos: dict[str, Annotation] = {}
    frames: dict[str, dict[int, list[Label]]] = {}
    for line, row in _rows(decoded(read_bytes(path))):
        try:
            if not row.setdefault("video", re.sub("(?i)_ball$", "", path.stem)):
                raise ValueError("it names no video")
            own = frames.setdefault(row["video"], {})
            video = videos.setdefault(row["video"], Annotation(path, row["video"], own, "number"))
            labels = own.setdefault(frame_number(_number(row["frame"])), [])
            if any(map(row.get, CORNERS if "x1" in row else "xy")) and _number(
                row.get("visibility") or "1"
            ):
                labels.append(_decided(row) if "decision" in row else _label(row))
            video.reviewed = "decision" in row
            split = split_named([row.get("split", "")])
            if row.get("split") and (split is None or (video.split or split) != split):
                raise ValueError("a video needs one split, of train, val and test")
            video.split = split or video.split
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from error
    labels = [label for own in frames.values() for boxes in own.values() for label in boxes]
    in_shares = all(label.point and max(label.corners) <= 1 for label in labels) and bool(labels)
    for video in videos.values():
        is_its_own = folded(path.stem).startswith(folded(video.media))
        video.relative, video.hint = (
            in_shares,
            None if is_its_own else split_named(words(path.stem)),
        )
        if video.reviewed:
            decided = {n: own for n, own in video.frames.items() if not all(b.ignored for b in own)}
            is_image = stated_path(video.media).suffix.lower() in IMAGE_SUFFIXES
            if is_image and decided.keys() - {0}:
                raise ValueError(f"{video.media} is an image, so its frame must be 0")
            video.frames, video.counts = decided, "image" if is_image else "position"
        if video.frames:
            yield video


def _rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Find the header, under any title and with any separator, and yield the rows below it."""
    for separator in SEPARATORS:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        headers = (
            [SYNONYMS.get(c, c) for c in map(folded, row)] for row in islice(reader, TITLE_ROWS)
        )
        if header := next(
            (each for each in headers if set(each) >= OF_BOXES or set(each) >= OF_POINTS), None
        ):
            break
    else:
        raise ValueError("no header has the columns video, frame, x1, y1, x2 and y2")
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise ValueError(f"two columns are called {twice[0]}")
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise ValueError(f"line {reader.line_num} has more cells than the header")
        if any(cells) and [SYNONYMS.get(c, c) for c in map(folded, cells)] != header:
            yield reader.line_num, dict(zip(header, cells + [""] * len(header), strict=False))


def _label(row: dict[str, str]) -> Label:
    grade = _number(row.get("grade") or "0")
    if grade not in range(HARDEST_GRADE + 1):
        raise ValueError(f"the grade is {grade:g}, but grades run from 0 to {HARDEST_GRADE}")
    ignored = folded(row.get("ignored", "")) in ("1", "true", "yes")
    point = "x1" not in row
    corners = (_number(row[key]) for key in ("xyxy" if point else CORNERS))
    return Label.of(corners, as_typed(row.get("class", "")), int(grade), ignored, point=point)


def _decided(row: dict[str, str]) -> Label:
    label, decision = _label(row), folded(row["decision"])
    if decision in ("open", ""):
        return label._replace(name=ANY_CLASS, ignored=True)
    if decision in ("reject", "rejected"):
        return label._replace(name=NOTHING)
    if decision not in ("accept", "accepted"):
        raise ValueError(f"the decision is {row['decision']!r}, not accept, reject or open")
    return label


def _number(cell: str) -> float:
    if re.fullmatch(r"[1-9]\d?,\d{3}", cell):
        raise ValueError(f"{cell} may have a decimal comma or a thousands separator. Use a point")
    try:
        return float(cell.replace(",", "."))
    except ValueError as error:
        raise ValueError(f"{cell!r} is not a number") from error


CSV = Format(
    "csv",
    _claim,
    _read,
    "A row with no corners is a frame labelled empty; a frame with no row is unlabelled.",
)

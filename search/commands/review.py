"""`fbod-search review`: gather a model's tracks, or a search's suspect labels, for the page."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np
from rich.console import Console

from fbod.diagnostics import Diagnostics
from fbod.inference.events import MIN_SIGHTINGS, Event
from fbod.inference.following import Detections, Endings
from fbod.media.boxes import centres, sizes
from fbod.media.footage import Footage, Images, is_still
from fbod.media.sources import footage_at
from fbod.media.tracks import link
from fbod.storage.spreadsheets import as_typed
from fbod.trained.model import TrainedModel
from fbod.training.relabelling import CORNERS
from search.commands.outputs import refuse_overwriting
from search.report.repairs import MOVED
from search.report.review import Loop, ReviewedTrack, write_review
from search.store.folder import SearchFolder
from search.wording import counted
from strategies.errors import InputError

FAINTER = 0.6  # than the threshold: tracks then break less, and near misses are shown
STEADYING = 7  # frames on each side, over which a box's size is averaged
QUESTIONS = {
    "false": "This label may show nothing. Reject removes it.",
    "loose": "A label is far from this box. Accept moves it here.",
    "missing": "This has no label. Accept adds one.",
}


@dataclass
class Sightings:
    frames: list[int] = field(default_factory=list)
    boxes: list[np.ndarray] = field(default_factory=list)
    total_score: float = 0.0
    loop: Loop = field(default_factory=Loop)


def review_footage(
    model: TrainedModel,
    path: Path,
    confidence: float | None,
    page: Path,
    console: Console,
) -> list[str]:
    """Return what was wrong with any file that could not be read to its end."""
    _check(page)
    diagnostics = Diagnostics(keep_going=True)
    cut = FAINTER * model.threshold if confidence is None else confidence
    found = model.pipeline(cut).in_sources(model.footage(path.resolve(), diagnostics), diagnostics)
    with console.status("Detecting"):
        tracks = list(_tracks_in(found, model.threshold))
    for note in diagnostics.notes:
        console.print(note)
    if not any(track.weight for track in tracks):
        cause = f"{path}: the model finds no track above {cut:.2f}. Lower --confidence."
        raise InputError(*diagnostics.faults or [cause])
    _write(page, tracks, model.names, console)
    return diagnostics.faults


def review_suspects(search: Path, page: Path, console: Console) -> None:
    _check(page)
    if not (table := SearchFolder(search).suspects).is_file():
        raise InputError(f"{search}: holds no suspects.csv. To review a model, name some footage.")
    with table.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        rows = [{key: as_typed(str(v)) for key, v in row.items()} for row in csv.DictReader(file)]
    if not rows:
        raise InputError(f"{table}: lists no label to check.")
    if not (rows[0].get("path") and rows[0].get("class")):
        raise InputError(f"{table}: lacks paths or classes. Renew it with `fbod-search report`.")
    by_file = defaultdict(list)
    for row in sorted(rows, key=lambda row: int(row["frame"])):
        by_file[row["path"]].append(row)
    with console.status("Reading the footage"):
        tracks = [track for own in by_file.values() for track in _suspect_tracks(own)]
    _write(page, tracks, sorted({row["class"] for row in rows}), console)


def _check(page: Path) -> None:
    if page.suffix.lower() != ".html":
        raise InputError(f"{page}: the name must end in .html.")
    refuse_overwriting(page)


def _write(page: Path, tracks: list[ReviewedTrack], names: list[str], console: Console) -> None:
    shown = counted(write_review(page, tracks, names), "track")
    console.print(f"Open {page} in a browser. It shows {shown}, and saves {page.stem}.csv.")


def _tracks_in(frames: Iterable[Detections], threshold: float) -> Iterator[ReviewedTrack]:
    endings, seen = Endings(), defaultdict[Event, Sightings](Sightings)

    def in_question(ended: list[Event]) -> Iterator[ReviewedTrack]:
        """Faint scenery is not. Left open, it would be ignored, and training needs to see it."""
        for track in ended:
            own = seen.pop(track)
            if not (track.is_scenery and own.total_score < threshold * track.sightings):
                yield _found_track(track, own)

    for found in frames:
        for track, box, score in zip(found.tracks, found.boxes, found.scores, strict=True):
            own = seen[track]
            own.frames.append(found.frame)
            own.boxes.append(box)
            own.total_score += float(score)
            own.loop.add(found.image, box)
        yield from in_question(endings.by(found))
    yield from in_question(endings.rest())


def _found_track(track: Event, seen: Sightings) -> ReviewedTrack:
    """Fill its gaps, or the object would be background in the frames that missed it."""
    footage = track.source
    assert isinstance(footage, Footage)
    frames = np.arange(track.first, track.last + 1)
    frames = (
        frames[list(map(footage.has, frames.tolist()))] if isinstance(footage, Images) else frames
    )
    boxes = np.column_stack([np.interp(frames, seen.frames, own) for own in np.array(seen.boxes).T])
    padded = np.pad(sizes(boxes), [(STEADYING, STEADYING), (0, 0)], "edge")
    sides = np.lib.stride_tricks.sliding_window_view(padded, 2 * STEADYING + 1, 0).mean(-1)
    boxes = np.hstack([centres(boxes) - sides / 2, centres(boxes) + sides / 2])
    is_shown = track.sightings >= MIN_SIGHTINGS or is_still(footage)
    when = f"{track.start_seconds:.1f} to {track.end_seconds:.1f} s"
    return ReviewedTrack(
        str(footage.path),
        *_places(footage, frames),
        boxes,
        track.name,
        weight=seen.total_score * is_shown,
        strip=seen.loop.strip() if is_shown else "",
        caption=f"{footage.path.name}, {when}, score {seen.total_score / track.sightings:.2f}",
    )


def _suspect_tracks(rows: list[dict[str, str]]) -> Iterator[ReviewedTrack]:
    """`rows` are one file's, by frame."""
    (footage,) = footage_at(Path(rows[0]["path"]), True, Diagnostics())
    frames = np.array([0 if is_still(footage) else int(row["frame"]) for row in rows])
    labels = np.array([[row[key] for key in CORNERS] for row in rows], float)
    moved = [[row[m] or row[key] for m, key in zip(MOVED, CORNERS, strict=True)] for row in rows]
    boxes, kinds = np.array(moved, float), np.array([f"{r['kind']} {r['class']}" for r in rows])
    tracks = link(np.zeros(len(rows), int), frames / footage.rate, boxes, kinds)
    loops = defaultdict[int, Loop](Loop)
    images = footage.read(np.unique(frames).tolist())
    for image, (_, numbers) in zip(
        images, groupby(range(len(rows)), frames.__getitem__), strict=True
    ):
        for number in numbers:
            loops[tracks[number]].add(image, boxes[number])
    for first, loop in loops.items():
        own, row = np.flatnonzero(tracks == first), rows[first]
        yield ReviewedTrack(
            row["clip"],
            *_places(footage, frames[own]),
            boxes[own],
            row["class"],
            weight=len(own),
            strip=loop.strip(),
            caption=f"{QUESTIONS[row['kind']]} {footage.path.name}, from frame {row['frame']}",
            replaces=labels[own] if row["kind"] == "loose" else None,
        )


def _places(footage: Footage, frames: np.ndarray) -> tuple[list[str], np.ndarray]:
    """An image is named by its own file, since label formats number images in different ways."""
    if isinstance(footage, Images):
        return [str(footage.file_of(frame)) for frame in frames.tolist()], 0 * frames
    return [str(footage.path)], frames

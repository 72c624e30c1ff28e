"""The page on which tracks are accepted, rejected or named. It holds all that it needs."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fbod.errors import printable
from fbod.inference.events import thumbnail
from fbod.labels.annotation import UNNAMED
from fbod.storage.hashes import digest
from fbod.storage.outputs import output
from search.report.pictures import TRUE, data_uri, draw
from search.report.templates import render

MOST_SHOWN = 1000
LOOP_FRAMES = 16  # at most, and at least half as many if the track has them


@dataclass
class Loop:
    """Crops from all along a track, of a length that is not known beforehand."""

    crops: list[np.ndarray] = field(default_factory=list)
    _seen: int = 0
    _step: int = 1

    def add(self, image: np.ndarray, box: np.ndarray) -> None:
        if self._seen % self._step == 0:
            patch, corners = thumbnail(image, box)
            draw(patch, corners, TRUE)
            self.crops.append(patch)
        if len(self.crops) > LOOP_FRAMES:
            self.crops, self._step = self.crops[::2], 2 * self._step
        self._seen += 1

    def strip(self) -> str:
        return data_uri(np.hstack(self.crops))


@dataclass(frozen=True)
class ReviewedTrack:
    clip: str
    files: list[str]  # its video, or an image for each box
    frames: np.ndarray
    boxes: np.ndarray  # (frames, 4)
    name: str
    weight: float = 0.0  # how much a decision on it would teach; at 0 it is not shown
    strip: str = ""
    caption: str = ""
    replaces: np.ndarray | None = None  # the labels that it would take the place of


def write_review(path: Path, tracks: list[ReviewedTrack], names: list[str]) -> int:
    """Return how many tracks the page shows. All others are saved as open."""
    shown = _by_use([track for track in tracks if track.weight])[:MOST_SHOWN]
    places = set(map(id, shown))
    files: dict[str, int] = {}

    def plain(track: ReviewedTrack) -> dict[str, Any]:
        is_shown, replaces = id(track) in places, track.replaces
        return {
            "files": [files.setdefault(file, len(files)) for file in track.files],
            "frames": track.frames.tolist(),
            "boxes": track.boxes.astype(float).round(1).tolist(),
            "replaces": None if replaces is None else replaces.astype(float).round(1).tolist(),
            "name": _own_name(track.name),
            "strip": track.strip if is_shown else "",
            "caption": printable(track.caption) if is_shown else "",
        }

    content = [plain(t) for t in (*shown, *(t for t in tracks if id(t) not in places))]
    review = {
        "tracks": content,
        "shown": len(shown),
        "files": list(files),
        "names": list(filter(None, map(_own_name, names))),
        "saved": f"{path.stem}.csv",
        "key": digest(list(files), [(own["files"], own["boxes"]) for own in content]),
    }
    with output(path) as draft:
        draft.write_text(render("review.html.jinja", review=review), encoding="utf-8")
    return len(shown)


def _own_name(name: str) -> str:
    """A model that knows one thing only, by no name or by several, gives none."""
    return "" if name == UNNAMED or "+" in name else name


def _by_use(tracks: list[ReviewedTrack]) -> list[ReviewedTrack]:
    """The weightiest first, but each further track of a clip teaches less."""
    taken, uses = Counter[str](), []
    for track in (tracks := sorted(tracks, key=lambda track: -track.weight)):
        taken[track.clip] += 1
        uses.append(track.weight / taken[track.clip])
    return [tracks[number] for number in np.argsort(np.negative(uses), kind="stable")]

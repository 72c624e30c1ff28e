"""Following objects from frame to frame, by where each is expected next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from fbod.media.boxes import centres, sizes

PATIENCE_SECONDS = 0.5  # that an object may go unseen
REACH = 2.0  # how far from where it was expected it may be found, in its own sizes
LEAST_SIDE = 8.0


@dataclass(kw_only=True, eq=False)
class Track:
    kind: object  # its class
    box: np.ndarray  # at its last sighting
    end_seconds: float = 0.0
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))  # pixels a second
    sightings: int = 0

    def extend(self, box: np.ndarray, seconds: float) -> None:
        if self.sightings:
            moved = (centres(box) - centres(self.box)) / max(seconds - self.end_seconds, 1e-6)
            self.velocity = moved if self.sightings == 1 else (self.velocity + moved) / 2
        self.box, self.end_seconds, self.sightings = box, seconds, self.sightings + 1


def continuations(
    tracks: Sequence[Track], boxes: np.ndarray, kinds: Sequence[object], seconds: float
) -> Iterator[tuple[int, int]]:
    """Pair tracks with one frame's boxes, the nearest first."""
    if not (len(tracks) and len(boxes)):
        return
    last = np.array([track.box for track in tracks])
    moves = np.array([track.velocity * (seconds - track.end_seconds) for track in tracks])
    apart = np.linalg.norm(centres(boxes) - (centres(last) + moves)[:, None], axis=-1)
    apart /= sizes(last).max(1, initial=LEAST_SIDE)[:, None]
    near, paired, taken = np.argwhere(apart <= REACH), set(), set()
    for track, box in near[apart[tuple(near.T)].argsort(kind="stable")].tolist():
        if track not in paired and box not in taken and tracks[track].kind == kinds[box]:
            paired.add(track)
            taken.add(box)
            yield track, box


def link(
    clips: np.ndarray, seconds: np.ndarray, boxes: np.ndarray, kinds: np.ndarray
) -> np.ndarray:
    """Return for each box the place of its track's first. They are in order of clip and time."""
    firsts, going_on = np.arange(len(boxes)), dict[int, Track]()
    starts = np.flatnonzero(np.diff(clips, prepend=-1) | (np.diff(seconds, prepend=-1) != 0))
    for start, end in pairwise([*starts.tolist(), len(boxes)]):
        now = seconds[start]
        going_on = {
            first: track
            for first, track in going_on.items()
            if clips[first] == clips[start] and now - track.end_seconds <= PATIENCE_SECONDS
        }
        names, tracks = list(going_on), list(going_on.values())
        for track, box in continuations(tracks, boxes[start:end], kinds[start:end].tolist(), now):
            firsts[start + box] = names[track]
        for box, first in enumerate(firsts[start:end].tolist(), start):
            if first == box:
                going_on[first] = Track(kind=kinds[box], box=boxes[box])
            going_on[first].extend(boxes[box], now)
    return firsts

"""One object, from when it appears until it is gone, and whether that is worth reporting."""

import time
from collections import deque
from dataclasses import dataclass, field

import cv2
import numpy as np

from fbod.inference.scenery import is_fixed, side_of, surroundings
from fbod.media.boxes import centres
from fbod.media.sources import Source
from fbod.media.tracks import Track

MIN_SIGHTINGS = 3
BRIEF = 0.18  # seconds: an insect, or a flicker
LOOKS_KEPT = 8  # a slow object needs seconds to move against the scenery
FREE_LOOKS = 6  # in a row, after which it counts even if it perches for longer
THUMBNAIL_SIDE = 128


@dataclass(eq=False)
class Event(Track):
    """A track. It is reported if it `counts`."""

    source: Source
    first: int
    start_seconds: float
    first_box: np.ndarray
    name: str
    last: int = 0
    score: float = 0.0  # the highest
    best_frame: int = 0
    best_box: np.ndarray = field(default_factory=lambda: np.empty(0))
    thumbnail: np.ndarray = field(default_factory=lambda: np.empty(0))
    clock: float = field(default_factory=time.time)  # when it was first seen
    over: bool = False
    number: int | None = None  # once it has been reported
    votes: np.ndarray | float = 0.0  # by class
    looks: int = 0
    looked_seconds: float = -np.inf
    _earlier: deque[tuple[float, np.ndarray]] = field(
        default_factory=lambda: deque(maxlen=LOOKS_KEPT)
    )
    _lead: int = 0  # of the looks in which it was free over those in which it was fixed
    _free_run: int = 0

    @property
    def is_scenery(self) -> bool:
        return self._free_run < FREE_LOOKS and self._lead < 0

    @property
    def counts(self) -> bool:
        is_free = self._free_run >= FREE_LOOKS or self._lead > 0
        lasts = self.sightings >= MIN_SIGHTINGS and self.end_seconds - self.start_seconds > BRIEF
        return self.number is not None or (lasts and is_free)

    def see(
        self, frame: int, seconds: float, image: np.ndarray, box: np.ndarray, score: float
    ) -> None:
        self.extend(box, seconds)
        self.last = frame
        if score > self.score:
            self.score, self.best_frame, self.best_box = score, frame, box
            self.thumbnail = thumbnail(image, box)[0]

    def look(self, image: np.ndarray, before: np.ndarray | None) -> None:
        """Compare the last sighting's surroundings with the track's earlier ones.

        A false track may hop from twig to twig, so also with the same place in a frame `before`.
        """
        side, pairs = side_of(self.box), []
        now = surroundings(image, self.box, side)
        if before is not None:
            pairs.append((now, surroundings(before, self.box, side)))
        if self._earlier:
            first_side, first = self._earlier[0]
            pairs.append((surroundings(image, self.box, first_side), first))
        if pairs:
            fixed = any(is_fixed(*pair) for pair in pairs)
            self._lead += -1 if fixed else 1
            if self._free_run < FREE_LOOKS:
                self._free_run = 0 if fixed else self._free_run + 1
        self._earlier.append((side, now))
        self.looks, self.looked_seconds = self.looks + 1, self.end_seconds

    def end(self) -> None:
        self.over = True
        self._earlier.clear()
        if not self.counts:  # frames that are held back may name thousands of flickers
            self.thumbnail = np.empty(0)


def thumbnail(image: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a square around `box`, and the box's corners in it."""
    side = max(48, int(2.5 * (box[2:] - box[:2]).max()))
    patch = cv2.getRectSubPix(image, (side, side), (centres(box) - 0.5).tolist())
    corners = (box - np.tile(centres(box) - side / 2, 2)) * THUMBNAIL_SIDE / side
    return cv2.resize(patch, (THUMBNAIL_SIDE, THUMBNAIL_SIDE)), corners

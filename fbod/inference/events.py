"""Linking detections over time into events: one object, from when it appears until it is gone."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from fbod.inference.pipeline import Detections
from fbod.media.boxes import centres
from fbod.media.sources import Source
from fbod.media.tracks import PATIENCE_SECONDS, Track, continuations

MIN_SIGHTINGS = 3
THUMBNAIL_SIDE = 128


@dataclass
class Event(Track):
    source: Source
    first: int
    last: int
    start_seconds: float = 0.0
    score: float = 0.0  # the highest
    best_frame: int = 0
    thumbnail: np.ndarray = field(default_factory=lambda: np.empty(0))

    def see(self, found: Detections, number: int) -> None:
        self.extend(box := found.boxes[number], found.seconds)
        self.last = found.frame
        if found.scores[number] > self.score:
            self.score, self.best_frame = float(found.scores[number]), found.frame
            self.thumbnail = thumbnail(found.image, box)[0]


class Linker:
    """Holds only the events that are still going on."""

    def __init__(self) -> None:
        self._open: list[Event] = []

    def add(self, found: Detections) -> Iterator[Event]:
        """Take the next frame's detections, and yield the events that have ended."""

        def goes_on(event: Event) -> bool:
            lately = found.seconds - event.end_seconds <= PATIENCE_SECONDS
            return event.source is found.source and (lately or found.frame == event.last + 1)

        yield from self.close(list(filter(goes_on, self._open)))
        free = set(range(len(found.boxes)))
        for event, number in continuations(self._open, found.boxes, found.classes, found.seconds):
            self._open[event].see(found, number)
            free.remove(number)
        for number in sorted(free):
            since = found.source, found.frame, found.frame, found.seconds
            self._open.append(Event(*since, kind=found.classes[number], box=found.boxes[number]))
            self._open[-1].see(found, number)

    def close(self, going_on: list[Event] | None = None) -> Iterator[Event]:
        kept = set(map(id, going_on or []))
        ended, self._open = [e for e in self._open if id(e) not in kept], going_on or []
        return (event for event in ended if event.sightings >= MIN_SIGHTINGS)


def thumbnail(image: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a square around `box`, and the box's corners in it."""
    side = max(48, int(2.5 * (box[2:] - box[:2]).max()))
    patch = cv2.getRectSubPix(image, (side, side), (centres(box) - 0.5).tolist())
    corners = (box - np.tile(centres(box) - side / 2, 2)) * THUMBNAIL_SIDE / side
    return cv2.resize(patch, (THUMBNAIL_SIDE, THUMBNAIL_SIDE)), corners

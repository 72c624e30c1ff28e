"""Linking detections over time into events: one object, from when it appears until it is gone."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from fbod.inference.pipeline import Detections
from fbod.media.boxes import centres
from fbod.media.sources import Source

PATIENCE_SECONDS = 0.5  # that an object may go unseen
REACH = 2.0  # how far from where it was expected it may be found, in its own sizes
MIN_SIGHTINGS = 3
THUMBNAIL_SIDE = 128


@dataclass
class Event:
    source: Source
    name: str
    first: int
    last: int
    box: np.ndarray  # at its last sighting
    start_seconds: float = 0.0
    end_seconds: float = 0.0
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))  # pixels a second
    sightings: int = 0
    score: float = 0.0  # the highest
    best_frame: int = 0
    thumbnail: np.ndarray = field(default_factory=lambda: np.empty(0))

    def distance(self, seconds: float, boxes: np.ndarray) -> np.ndarray:
        expected = centres(self.box) + self.velocity * (seconds - self.end_seconds)
        side = max(8.0, *(self.box[2:] - self.box[:2]))
        return np.linalg.norm(centres(boxes) - expected, axis=-1) / side

    def see(self, found: Detections, number: int) -> None:
        box = found.boxes[number]
        if self.sightings:
            moved = (centres(box) - centres(self.box)) / (found.seconds - self.end_seconds)
            self.velocity = moved if self.sightings == 1 else (self.velocity + moved) / 2
        self.box, self.last, self.sightings = box, found.frame, self.sightings + 1
        self.end_seconds = found.seconds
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
        distances = np.array([event.distance(found.seconds, found.boxes) for event in self._open])
        near = np.argwhere(distances.reshape(len(self._open), len(free)) <= REACH).tolist()
        for track, number in sorted(near, key=lambda pair: distances[tuple(pair)]):
            event = self._open[track]
            if number in free and event.last < found.frame and event.name == found.classes[number]:
                event.see(found, number)
                free.remove(number)
        for number in sorted(free):
            name, box = found.classes[number], found.boxes[number]
            self._open.append(
                Event(found.source, name, found.frame, found.frame, box, found.seconds)
            )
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

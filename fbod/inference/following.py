"""Linking each frame's detections to tracks, and looking at each track now and then."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import starmap

import numpy as np
import torch

from fbod.inference.events import MIN_SIGHTINGS, Event
from fbod.inference.runner import Runner
from fbod.inference.windows import FrameWindow
from fbod.media.sources import Source
from fbod.media.tracks import PATIENCE_SECONDS, continuations

LOOK_SECONDS = 0.25
PAST_LOOKS = 4
EARLY_LOOKS, LATER_NAMED = 8, 4  # after so many, only every so-manieth look names it


@dataclass(frozen=True)
class Detections:
    """What was found in one frame, by falling score."""

    source: Source
    frame: int
    image: np.ndarray  # BGR
    boxes: np.ndarray  # (K, 4) corners in source pixels
    scores: np.ndarray
    classes: list[str]  # each track's name so far
    seconds: float
    tracks: list[Event] = field(default_factory=list)

    @property
    def path(self) -> str:
        return str(self.source.file_of(self.frame))


Found = tuple[FrameWindow, np.ndarray]  # with DETECTION records in source pixels


class Follower:
    """Of one source at a time. It holds only the tracks that are still going on."""

    def __init__(self, runner: Runner, names: list[str]) -> None:
        self._runner, self._names = runner, names
        self._going_on: list[Event] = []
        self._past = deque[FrameWindow](maxlen=PAST_LOOKS)

    def follow(self, window: FrameWindow, records: np.ndarray) -> Detections:
        self.end([track for track in self._going_on if not _goes_on(track, window)])
        source, frame, seconds, image = window.source, window.frame, window.seconds, window.image
        boxes, scores, going_on = records["corners"].copy(), records["score"].copy(), self._going_on
        kinds = [0] * len(boxes) if self._runner.namer else records["class"].tolist()
        known = {box: going_on[n] for n, box in continuations(going_on, boxes, kinds, seconds)}
        for number, (box, kind) in enumerate(zip(boxes, kinds, strict=True)):
            if number not in known:
                name = self._names[kind]
                known[number] = Event(source, frame, seconds, box, name, kind=kind, box=box)
                going_on.append(known[number])
            known[number].see(frame, seconds, image, box, float(scores[number]))
        tracks = [known[number] for number in range(len(boxes))]
        due, before = list(filter(_is_due, tracks)), self._image_before(window)
        for track in due:
            track.look(image, before)
        if self._runner.namer:
            _name(due, window, self._runner, self._names)
        classes = [track.name for track in tracks]
        return Detections(source, frame, image, boxes, scores, classes, seconds, tracks)

    def end(self, tracks: list[Event] | None = None) -> None:
        for track in self._going_on if tracks is None else tracks:
            track.end()
        self._going_on = [track for track in self._going_on if not track.over]

    def _image_before(self, window: FrameWindow) -> np.ndarray | None:
        """Return one of about a second ago, and keep this one if it is time to."""
        past = self._past
        if past and past[-1].source is not window.source:
            past.clear()
        before = past[0] if past and window.seconds - past[0].seconds >= LOOK_SECONDS else None
        if not past or window.seconds - past[-1].seconds >= LOOK_SECONDS:
            past.append(replace(window, planes=[]))
        return before.image if before else None


def followed(frames: Iterable[Found], runner: Runner, names: list[str]) -> Iterator[Detections]:
    follower = Follower(runner, names)
    yield from starmap(follower.follow, frames)
    follower.end()


class Endings:
    """Tells of each track once, when it has ended and its last frame has been shown."""

    def __init__(self) -> None:
        self._last_shown: dict[Event, int] = {}

    def by(self, found: Detections) -> list[Event]:
        self._last_shown |= dict.fromkeys(found.tracks, found.frame)
        ended = [t for t, frame in self._last_shown.items() if t.over and t.last == frame]
        for track in ended:
            del self._last_shown[track]
        return ended

    def rest(self) -> list[Event]:
        return list(self._last_shown)


def ended_events(frames: Iterable[Detections]) -> Iterator[Event]:
    endings = Endings()
    for found in frames:
        yield from (track for track in endings.by(found) if track.counts)
    yield from (track for track in endings.rest() if track.counts)


def _goes_on(track: Event, window: FrameWindow) -> bool:
    lately = window.seconds - track.end_seconds <= PATIENCE_SECONDS
    return track.source is window.source and (lately or window.frame == track.last + 1)


def _is_due(track: Event) -> bool:
    waited = track.end_seconds - track.looked_seconds
    return waited >= LOOK_SECONDS or track.sightings == MIN_SIGHTINGS


def _name(due: list[Event], window: FrameWindow, runner: Runner, names: list[str]) -> None:
    due = [track for track in due if track.looks <= EARLY_LOOKS or not track.looks % LATER_NAMED]
    if due:
        boxes = window.fit.to_input(np.array([track.box for track in due]))
        votes = runner.votes(torch.as_tensor(np.array(window.planes)), boxes)
        for track, own in zip(due, votes, strict=True):
            track.votes = track.votes + own
            track.name = names[np.argmax(track.votes)]

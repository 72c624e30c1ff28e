"""What every reader yields: labels as their file states them, before the footage is found."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np

from fbod.diagnostics import Diagnostics
from fbod.media.files import Files
from fbod.media.footage import Footage

UNNAMED = "object"
MAX_FRAMES = 10_000_000  # in one clip: four days of video
MAX_INTERPOLATED = 5_000_000  # boxes in one file


class Label(NamedTuple):
    corners: tuple[float, float, float, float]  # 0-based and continuous
    name: str
    grade: int = 0
    ignored: bool = False
    crowd: bool = False
    point: bool = False  # it has no size until `data.box` gives it one

    @classmethod
    def of(
        cls,
        corners: Iterable[float | str],
        name: object,
        grade: int = 0,
        ignored: bool = False,
        crowd: bool = False,
        point: bool = False,
    ) -> "Label":
        x1, y1, x2, y2 = map(float, corners)
        if not math.isfinite(x1 + y1 + x2 + y2):
            raise ValueError("a corner is not a finite number")
        return cls(
            (x1, y1, x2, y2),
            normalize("NFC", str(name)).strip() or UNNAMED,
            grade,
            ignored,
            crowd,
            point,
        )

    @classmethod
    def at(cls, x: float | str, y: float | str, name: object) -> "Label":
        return cls.of((x, y, x, y), name, point=True)


@dataclass
class Annotation:
    """The labels of one video or image."""

    origin: Path
    media: str  # its name or path, perhaps on another machine; "" if the file gives none
    frames: Mapping[int, list[Label]]  # an image has frame 0
    # What a frame's number is. "position": from 0. "number": as in an image's name, and in a video
    # from 0 or 1. "image": there is only one.
    counts: Literal["image", "position", "number"] = "image"
    empty: range = range(0)  # the other frames that were looked at, as far as the footage goes
    size: tuple[int, int] | None = None
    length: int | None = None  # that the labelling tool took the video to have
    relative: bool = False  # corners are shares of the size
    split: str | None = None
    hint: str | None = None  # a split that its file's name or a data.yaml suggests
    reviewed: bool = False  # it decides on single boxes, not on whole frames
    video: str = ""  # that an image is a frame of
    fitted: Callable[[Footage], Mapping[int, list[Label]]] | None = None  # `frames`, exactly

    @property
    def boxes(self) -> int:
        frames = self.frames
        return frames.boxes if isinstance(frames, Tracks) else sum(map(len, frames.values()))


@dataclass(frozen=True)
class Format:
    name: str
    claims: Callable[[Files], list[Path]]  # the label files that are in this format
    read: Callable[[Path, Files, Diagnostics], Iterable[Annotation]]  # one of them
    unmarked: str  # what a frame without boxes means


def frame_number(text: object) -> int:
    number = float(str(text))
    if not 0 <= number < MAX_FRAMES or number % 1:
        raise ValueError(f"frame {text} is not a whole number from 0 to {MAX_FRAMES:,}")
    return int(number)


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    """Tools that do not know the size leave it out, or write 0."""
    size = round(float(str(width or 0))), round(float(str(height or 0)))
    return size if min(size) > 0 else None


def corners_of(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x, y, x + width, y + height


def around(points: Iterable[Sequence[float]]) -> tuple[float, float, float, float]:
    xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
    if math.isnan(sum(xs + ys)):  # `min` would pass over it
        raise ValueError("a corner is not a finite number")
    return min(xs), min(ys), max(xs), max(ys)


def turned(
    corners: Sequence[float], degrees: float, pivot: complex | None = None
) -> tuple[float, ...]:
    """Return the upright box around one that is turned clockwise about `pivot`, or its centre."""
    if not degrees:
        return tuple(corners)
    if pivot is None:
        pivot = complex(sum(corners[::2]), sum(corners[1::2])) / 2
    turn = math.e ** (1j * math.radians(degrees))
    points = [pivot + (complex(x, y) - pivot) * turn for x in corners[::2] for y in corners[1::2]]
    return around((point.real, point.imag) for point in points)


Key = tuple[int, Label | None, bool]  # a frame, the box there, and whether it moves on to the next


class Tracks(Mapping[int, list[Label]]):
    """Each frame's boxes, on the straight way from each key frame to the next.

    They are worked out only when asked for, so a track far past its video is refused at once.
    """

    def __init__(self, tracks: list[list[Key]], step: int = 1) -> None:
        self._legs: list[tuple[range, Label, Label]] = []
        for keys in tracks:
            keys = sorted(keys, key=lambda key: key[0])
            for (frame, label, moves), (end, target, _) in zip(
                keys, [*keys[1:], *keys[-1:]], strict=True
            ):
                if label:
                    end = max(end, frame + 1) if moves else frame + 1
                    self._legs.append((range(frame, end, step), label, target or label))
        self.boxes = sum(len(frames) for frames, _, _ in self._legs)
        if self.boxes > MAX_INTERPOLATED:
            raise ValueError(
                f"its tracks come to more than the limit of {MAX_INTERPOLATED:,} boxes"
            )
        self._frames = np.unique(np.fromiter(chain(*(leg[0] for leg in self._legs)), int))

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[int]:
        return map(int, self._frames)

    def __getitem__(self, frame: int) -> list[Label]:
        return self._by_frame[frame]

    @cached_property
    def _by_frame(self) -> dict[int, list[Label]]:
        by_frame: dict[int, list[Label]] = {}
        for frames, label, target in self._legs:
            ends = list(zip(label.corners, target.corners, strict=True))
            for frame in frames:
                share = (frame - frames.start) / (frames.stop - frames.start)
                corners = (a + share * (b - a) for a, b in ends)
                by_frame.setdefault(frame, []).append(Label.of(corners, *label[1:]))
        return by_frame

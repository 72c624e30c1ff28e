"""A video file. A frame's number is its place in decoding, and its time is its timestamp."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fbod.media.containers import is_cut_short
from fbod.media.frames import USUAL_RATE, Frame, levels_of, to_bgr, within_limit
from fbod.media.looks import Arrays, looks_of
from fbod.storage.cache import disk_cached_arrays
from strategies.errors import InputError

BAD_PACKETS = 250  # in a row, after which nothing more is expected
SAMPLES = 8  # at most, and at least half as many, spread over a video
ROUNDING_SECONDS = 0.002  # Matroska keeps whole milliseconds
GREY_16 = int.from_bytes(b"Y1\0\x10", "little")


@dataclass(frozen=True)
class Video:
    path: Path
    size: tuple[int, int]
    rate: float  # as its header says
    deep: bool = False  # 16 bits of grey, as from a thermal camera

    @classmethod
    def open(cls, path: Path) -> "Video":
        capture = open_capture(path.absolute())
        if not any(capture.grab() for _ in range(BAD_PACKETS)):
            raise InputError(f"{path}: cannot be read as a video. It may be damaged or cut short.")
        size, rate = size_and_rate(capture)
        deep = capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == GREY_16
        return cls(path, within_limit(size, path), rate, deep)

    def __len__(self) -> int:
        return len(self._survey["seconds"])

    @property
    def files(self) -> list[Path]:
        return [self.path]

    @property
    def numbers(self) -> Sequence[int]:
        return range(len(self))

    def file_of(self, frame: int) -> Path:
        return self.path

    def has(self, frame: int) -> bool:
        return 0 <= frame < len(self)

    def seconds(self, frames: Any) -> Any:
        return self._survey["seconds"][frames]

    def looks(self) -> Arrays:
        return disk_cached_arrays(_survey_video, [self.path])

    def require_whole(self, frames: Sequence[int]) -> None:
        """Refuse damage up to the last of `frames`, since numbers after it may have slipped."""
        damaged = self._survey["damaged"]
        if len(frames) and len(damaged) and damaged[0] <= frames[-1]:
            raise self._damage(int(damaged[0]))

    def read(self, frames: Iterable[int]) -> Iterator[np.ndarray]:
        """Yield the BGR images of rising frame numbers, in one pass over the file."""
        capture = self._capture()
        grabbed, position = self._grab_all(capture, []), -1
        for frame in frames:
            while position < frame:
                position, _ = next(grabbed, (-1, 0.0))
                if position < 0:
                    raise InputError(f"{self.path}: has no frame {frame}. Has it changed?")
            yield self._image(capture)

    def play(self) -> Iterator[Frame]:
        """Yield all that decodes, and only then complain of any damage."""
        capture, damaged = self._capture(), list[int]()
        for number, seconds in self._grab_all(capture, damaged):
            yield Frame(number, seconds, self._image(capture))
        if damaged:
            raise self._damage(damaged[0])

    @cached_property
    def _survey(self) -> Arrays:
        """Headers only estimate a length, so it takes a pass over the file to know it."""
        surveyed = self.looks()
        return {key: surveyed[key] for key in ("seconds", "damaged", "levels")}

    def _capture(self) -> cv2.VideoCapture:
        return open_capture(
            self.path.absolute(), [cv2.CAP_PROP_CONVERT_RGB, 0] if self.deep else []
        )

    def _image(self, capture: cv2.VideoCapture) -> np.ndarray:
        image = capture.retrieve()[1]
        return to_bgr(image, self._survey["levels"]) if self.deep else image

    def _grab_all(
        self, capture: cv2.VideoCapture, damaged: list[int]
    ) -> Iterator[tuple[int, float]]:
        """Yield each frame's number and time. `damaged` gets the numbers where some were lost."""
        seconds = offset = 0.0
        for number in count():
            failures = next((n for n in range(BAD_PACKETS) if capture.grab()), None)
            if failures or (failures is None and is_cut_short(self.path)):
                damaged.append(number)
            if failures is None:
                return
            stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if not number:
                offset = -stamp
            elif not stamp or stamp + offset < seconds - 1:  # a raw stream, or joined recordings
                seconds += 1 / self.rate
                offset = seconds - stamp if stamp else offset
            else:
                seconds = stamp + offset if stamp + offset > seconds else seconds + 0.5 / self.rate
            steady = number / self.rate
            yield number, steady if abs(seconds - steady) < ROUNDING_SECONDS else seconds

    def _damage(self, frame: int) -> InputError:
        return InputError(f"{self.path}: is damaged or cut short at frame {frame}.")


def _survey_video(path: Path) -> Arrays:
    video, times, damaged = Video.open(path), [], list[int]()
    capture, samples, step = video._capture(), [], 1
    for number, seconds in video._grab_all(capture, damaged):
        times.append(seconds)
        if number % step == 0:
            samples.append(capture.retrieve()[1])
        if len(samples) > SAMPLES:
            samples, step = samples[::2], 2 * step
    levels = levels_of(samples) if video.deep else np.zeros(2)
    looks = looks_of([to_bgr(sample, levels) for sample in samples])
    return looks | {"seconds": np.array(times), "damaged": np.array(damaged, int), "levels": levels}


def decodes(path: Path) -> bool:
    """Whether it holds moving pictures. FFmpeg would also play text, and follow a playlist."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4096)
    if b"\0" not in start and not start.startswith(b"YUV4MPEG"):
        return False
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        capture = open_capture(path.absolute())
        return sum(capture.grab() for _ in range(8)) > 1
    finally:
        cv2.utils.logging.setLogLevel(level)


def open_capture(source: Path | str, options: Sequence[int] = ()) -> cv2.VideoCapture:
    # Decoding runs beside other work, which beats threads within one decoder.
    return cv2.VideoCapture(_name(source), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1, *options])


def open_writer(path: Path, rate: float, size: tuple[int, int]) -> cv2.VideoWriter:
    return cv2.VideoWriter(_name(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, size)


def _name(path: Path | str) -> Any:
    """As bytes: OpenCV crashes on the text of a name that is not UTF-8."""
    return os.fsencode(path)


def size_and_rate(capture: cv2.VideoCapture) -> tuple[tuple[int, int], float]:
    width, height = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
    rate = capture.get(cv2.CAP_PROP_FPS)
    return (int(width), int(height)), rate if 0 < rate < 10_000 else USUAL_RATE

"""The pixels of a clip: a video file, or one image or more."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from strategies.errors import InputError

VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv"}
IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
USUAL_RATE = 25.0  # frames a second, where the footage does not say
MAX_SIDE = 16_384
HEADER_SLACK_SECONDS = 0.5  # many containers only estimate their length
SIDEWAYS = range(5, 9)  # the EXIF orientations that swap width and height

Frames = Iterator[tuple[int, np.ndarray]]  # rising numbers, and BGR images


@dataclass(frozen=True)
class Video:
    path: Path
    size: tuple[int, int]
    length: int
    rate: float

    @classmethod
    def open(cls, path: Path) -> "Video":
        capture = open_capture(path.absolute())
        length = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        if length < 1:  # a recorder that streams to disk never writes one
            length = sum(1 for _ in iter(capture.grab, False))
        if length < 1:
            raise InputError(f"{path}: cannot be read as a video. It may be damaged or cut short.")
        size, rate = size_and_rate(capture)
        return cls(path, _within_limit(size, path), length, rate)

    def __len__(self) -> int:
        return self.length

    @property
    def files(self) -> list[Path]:
        return [self.path]

    @property
    def numbers(self) -> Sequence[int]:
        return range(self.length)

    def file_of(self, frame: int) -> Path:
        return self.path

    def has(self, frame: int) -> bool:
        return 0 <= frame < self.length

    def read(self, frames: Iterable[int]) -> Iterator[np.ndarray]:
        """Yield the BGR images of rising frame numbers, in one pass over the file."""
        capture = open_capture(self.path.absolute())
        grabbed, position = self._grab_all(capture), -1
        for frame in frames:
            while position < frame:
                position = next(grabbed, self.length)
            # Where the header overstates the length a little, the last frame stands in.
            if position == frame:
                image = capture.retrieve()[1]
            yield image

    def play(self) -> Frames:
        capture = open_capture(self.path.absolute())
        for frame in self._grab_all(capture):
            yield frame, capture.retrieve()[1]

    def _grab_all(self, capture: cv2.VideoCapture) -> Iterator[int]:
        reached = 0.0
        for frame in count():
            if not capture.grab():
                break
            reached = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 + 1 / self.rate
            yield frame
        duration = self.length / self.rate
        if frame < self.length and duration - reached > min(HEADER_SLACK_SECONDS, duration / 8):
            raise InputError(
                f"{self.path}: decoding stops at frame {frame} of {self.length}. "
                "The video is damaged or cut short."
            )


@dataclass(frozen=True)
class Images:
    """Frames that were extracted from a video, or one still."""

    path: Path  # their folder, or the still
    size: tuple[int, int]
    by_frame: Mapping[int, Path]
    upright: bool = True  # turned as their EXIF data says
    rate = USUAL_RATE

    @classmethod
    def open(cls, by_frame: Mapping[int, Path], size: tuple[int, int] | None = None) -> "Images":
        """`size` is what the labels are for: a tool that ignores EXIF saw the image unturned."""
        first = by_frame[min(by_frame)]
        stored, shown = _image_sizes(first)
        upright = size != stored or stored == shown
        path = first if len(by_frame) == 1 else first.parent
        return cls(path, shown if upright else stored, dict(sorted(by_frame.items())), upright)

    def __len__(self) -> int:
        return len(self.by_frame)

    @property
    def files(self) -> list[Path]:
        return list(self.by_frame.values())

    @property
    def numbers(self) -> Sequence[int]:
        return list(self.by_frame)

    def file_of(self, frame: int) -> Path:
        return self.by_frame[frame]

    def has(self, frame: int) -> bool:
        return frame in self.by_frame

    def read(self, frames: Iterable[int]) -> Iterator[np.ndarray]:
        for frame in frames:
            image = read_image(self.by_frame[frame], self.upright)
            if image.shape[1::-1] != self.size:
                raise InputError(
                    f"{self.by_frame[frame]}: is {image.shape[1]}×{image.shape[0]}, but the "
                    f"clip's first frame is {self.size[0]}×{self.size[1]}."
                )
            yield image

    def play(self) -> Frames:
        return zip(self.by_frame, self.read(self.by_frame), strict=True)


Footage = Video | Images


def is_still(footage: Footage) -> bool:
    return len(footage) == 1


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


def read_image(path: Path, upright: bool = True) -> np.ndarray:
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    if not upright:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    # From memory, a cut-short file fails, where `imread` would fill the rest with grey.
    content = np.fromfile(path, np.uint8)
    image = cv2.imdecode(content, flags) if len(content) else None
    if image is None:
        raise InputError(f"{path}: cannot be read as an image. It may be damaged or cut short.")
    if image.dtype != np.uint8:  # a thermal camera uses a small part of its 16 bits
        return cv2.normalize(image, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return image


def _image_sizes(path: Path) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return its size as stored and as shown, from the header alone."""
    try:
        with Image.open(path) as image:
            # The PNG class would decode the whole image in search of EXIF data.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
            width, height = _within_limit(image.size, path)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as an image ({error}).") from error
    return (width, height), (height, width) if orientation in SIDEWAYS else (width, height)


def _within_limit(size: tuple[int, int], path: Path) -> tuple[int, int]:
    if max(size) > MAX_SIDE:
        raise InputError(f"{path}: is {size[0]}×{size[1]}; the limit is {MAX_SIDE} pixels a side.")
    return size

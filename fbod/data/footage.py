"""The pixels of a clip: a video file, or frames extracted to images."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from fbod.errors import InputError

VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".webm", ".wmv"}
IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png"}

# A broken file gets one message from us, in place of the decoder's stream of them.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


@dataclass(frozen=True)
class Video:
    path: Path
    size: tuple[int, int]
    length: int

    @classmethod
    def open(cls, path: Path) -> "Video":
        capture = _capture(path)
        length = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        if not capture.isOpened() or length < 1:
            raise InputError(f"{path}: cannot be read as a video. It may be damaged or cut short.")
        size = (
            int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)),
            int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)),
        )
        return cls(path, size, length)

    def __len__(self) -> int:
        return self.length

    @property
    def files(self) -> list[Path]:
        return [self.path]

    def has(self, frame: int) -> bool:
        return 0 <= frame < self.length

    def read(self, frames: Iterable[int]) -> Iterator[np.ndarray]:
        """Yield the BGR images of rising frame numbers, in one pass over the file."""
        capture = _capture(self.path)
        position = 0
        for frame in frames:
            while position <= frame:
                if not capture.grab():
                    raise InputError(
                        f"{self.path}: decoding stops at frame {position} of {self.length}. "
                        "The video is damaged or cut short."
                    )
                position += 1
            yield capture.retrieve()[1]


@dataclass(frozen=True)
class Images:
    path: Path  # their folder
    size: tuple[int, int]
    by_frame: Mapping[int, Path]

    @classmethod
    def open(cls, by_frame: Mapping[int, Path]) -> "Images":
        first = by_frame[min(by_frame)]
        height, width = _read_image(first).shape[:2]
        return cls(first.parent, (width, height), dict(sorted(by_frame.items())))

    def __len__(self) -> int:
        return len(self.by_frame)

    @property
    def files(self) -> list[Path]:
        return list(self.by_frame.values())

    def has(self, frame: int) -> bool:
        return frame in self.by_frame

    def read(self, frames: Iterable[int]) -> Iterator[np.ndarray]:
        for frame in frames:
            image = _read_image(self.by_frame[frame])
            if image.shape[1::-1] != self.size:
                raise InputError(
                    f"{self.by_frame[frame]}: is {image.shape[1]}×{image.shape[0]}, but the "
                    f"clip's first frame is {self.size[0]}×{self.size[1]}."
                )
            yield image


Footage = Video | Images


def _capture(path: Path) -> cv2.VideoCapture:
    # Clips are decoded side by side, which beats threads within one decoder.
    return cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])


def _read_image(path: Path) -> np.ndarray:
    image = cv2.imread(str(path))
    if image is None:
        raise InputError(f"{path}: cannot be read as an image. It may be damaged.")
    return image

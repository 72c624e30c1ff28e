"""The pixels of a clip: a video file, or one image or more."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from fbod.media.frames import USUAL_RATE, Frame, levels_of, to_bgr, within_limit
from fbod.media.looks import Arrays, looks_of
from fbod.media.video import SAMPLES, Video
from fbod.storage.cache import disk_cached, disk_cached_arrays
from strategies.errors import InputError

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
SIDEWAYS = range(5, 9)  # the EXIF orientations that swap width and height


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
            image = _decode(self.by_frame[frame], self.upright)
            if image.shape[1::-1] != self.size:
                raise InputError(
                    f"{self.by_frame[frame]}: is {image.shape[1]}×{image.shape[0]}, but the "
                    f"clip's first frame is {self.size[0]}×{self.size[1]}."
                )
            yield image if image.dtype == np.uint8 else to_bgr(image, self._levels(image))

    def play(self) -> Iterator[Frame]:
        for number, image in zip(self.by_frame, self.read(self.by_frame), strict=True):
            yield Frame(number, self.seconds(number), image)

    def seconds(self, frames: Any) -> Any:
        return frames / self.rate

    def looks(self) -> Arrays:
        return disk_cached_arrays(_look_at_images, self._samples)

    def require_whole(self, frames: Sequence[int]) -> None:
        def decode_images(*_: Path) -> int:
            return sum(1 for _ in self.read(frames))

        disk_cached(decode_images, [self.by_frame[frame] for frame in frames])

    @property
    def _samples(self) -> list[Path]:
        return self.files[:: -(-len(self) // SAMPLES)]

    def _levels(self, image: np.ndarray) -> np.ndarray:
        return levels_of([image]) if is_still(self) else self._levels_of_all

    @cached_property
    def _levels_of_all(self) -> np.ndarray:
        return levels_of([_decode(path) for path in self._samples])


Footage = Video | Images


def is_still(footage: Footage) -> bool:
    return isinstance(footage, Images) and len(footage) == 1


def read_image(path: Path) -> np.ndarray:
    image = _decode(path)
    return image if image.dtype == np.uint8 else to_bgr(image, levels_of([image]))


def _look_at_images(*paths: Path) -> Arrays:
    return looks_of(list(map(read_image, paths)))


def _decode(path: Path, upright: bool = True) -> np.ndarray:
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    if not upright:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    # From memory, a cut-short file fails, where `imread` would fill the rest with grey.
    content = np.fromfile(path, np.uint8)
    image = cv2.imdecode(content, flags) if len(content) else None
    if image is None:
        raise InputError(f"{path}: cannot be read as an image. It may be damaged or cut short.")
    return image


def _image_sizes(path: Path) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return its size as stored and as shown, from the header alone."""
    try:
        with Image.open(path) as image:
            # The PNG class would decode the whole image in search of EXIF data.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
            width, height = within_limit(image.size, path)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as an image ({error}).") from error
    return (width, height), (height, width) if orientation in SIDEWAYS else (width, height)

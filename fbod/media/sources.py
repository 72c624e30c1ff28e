"""What a detector can be run on: a video, an image, a folder of either, or a live stream."""

import re
from pathlib import Path

from fbod.diagnostics import Diagnostics
from fbod.media.files import Files
from fbod.media.footage import IMAGE_SUFFIXES, Footage, Images
from fbod.media.live import Stream
from fbod.media.sequences import sequences_among
from fbod.media.video import Video
from strategies.errors import InputError

Source = Footage | Stream


def is_live(target: str | Path) -> bool:
    named = re.fullmatch(r"\w+://.+|/dev/video\d+|\d{1,2}", str(target))
    return bool(named) and not Path(target).is_file() and not Path(target).is_dir()


def footage_at(path: Path, stills: bool, diagnostics: Diagnostics) -> list[Footage]:
    """Unless `stills`, numbered images that look like the frames of a video count as one."""
    if path.is_file():
        is_image = path.suffix.lower() in IMAGE_SUFFIXES
        return [Images.open({0: path}) if is_image else Video.open(path)]
    if not path.is_dir():
        raise InputError(f"{path}: no such file or folder.")
    files, found, framed = Files(path), list[Footage](), set[Path]()
    videos, images = files.videos, files.ending(IMAGE_SUFFIXES)
    if not (videos or images):
        raise InputError(f"{path}: holds no video and no image.")
    files.count_passed_over(diagnostics.left_out)
    for sequence in [] if stills else sequences_among(images):
        with diagnostics.catching_faults():
            if sequence.looks_like_video():
                found.append(Images.open(sequence.by_frame()))
                framed.update(sequence.by_frame().values())
    for file in videos + [image for image in images if image not in framed]:
        with diagnostics.catching_faults():
            found += footage_at(file, stills, diagnostics)
    return sorted(found, key=lambda footage: footage.files[0])

"""MOT, with gt/gt.txt in each sequence's folder, and VisDrone-VID: a row per box."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import MAX_FRAMES, Annotation, Format, Label, corners_of, frame_number
from fbod.labels.clip import ANY_CLASS
from fbod.labels.parsing import files_like, read_lines, read_rows, with_their_kind
from fbod.media.files import Files, folded

LIKE_VISDRONE = r'(?m)^\W*(-?\d+"?[,;\t ]+"?){6}[01]("?[,;\t ]+"?\d+){3}\W*(\n|\r|$)'
UNMARKED = "Every frame of a sequence that has no row is labelled empty."


def _claim(files: Files) -> list[Path]:
    return [path for path in files.ending({".txt"}) if folded(path.name) == "gt.txt"]


def _read_mot(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    home, name_list = path.parent.parent, path.with_name("labels.txt")
    names = dict(enumerate(read_lines(name_list), start=1)) if name_list.exists() else {}
    # MOTChallenge counts pixels from 1 and has this file. CVAT counts from 0 and does not.
    labels = _sequence(path, "", names, origin=int((home / "seqinfo.ini").exists()))
    images = sorted(home.glob("img1/frame_" + "[0-9]" * 6 + ".*"))
    if images and any(
        video.is_relative_to(home) or video.stem == home.name for video in files.videos
    ):
        # CVAT's rows count the frames that it exported, which need not be all of the video's.
        if max(labels.frames, default=0) >= len(images):
            raise ValueError(f"it labels more frames than the {len(images)} in img1")
        frames = {int(path.stem[-6:]): labels.frames.get(n, []) for n, path in enumerate(images)}
        labels = replace(labels, frames=frames, empty=range(0))
    yield labels


def _claim_visdrone(files: Files) -> list[Path]:
    return with_their_kind(files_like(files, ".txt", LIKE_VISDRONE), files)


def _read_visdrone(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    yield _sequence(path, path.name, {}, origin=0)


def _sequence(path: Path, media: str, names: dict[int, str], origin: int) -> Annotation:
    frames = defaultdict(list)
    for row in read_rows(path):
        values = [float(cell or "nan") for cell in row]
        if len(values) < 6 or values[0] < 1:
            raise ValueError(f"{','.join(row)!r} is not a frame (from 1), a track and a box")
        frame, _, x, y, width, height, *rest = values
        # Of ten columns, the last are VisDrone's class and two flags, or MOT15's world coordinates.
        flagged = len(rest) == 4 and rest[1] in range(100) and {0, 1, 2}.issuperset(rest[2:])
        number = int(rest[1]) if (flagged or len(rest) in (2, 3)) and rest[1] > 0 else 0
        ignored = rest[:1] == [0]
        region = ignored and flagged and not number
        name = ANY_CLASS if region else names.get(number, number or "")
        corners = corners_of(x - origin, y - origin, width, height)
        frames[frame_number(frame) - 1].append(Label.of(corners, name, 0, ignored, region))
    return Annotation(path, media, dict(frames), "position", empty=range(MAX_FRAMES))


MOT = Format("mot", _claim, _read_mot, UNMARKED)
VISDRONE = Format("visdrone", _claim_visdrone, _read_visdrone, UNMARKED)

"""From annotations to clips: gathering each video's or image's labels, and checking them."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import mul
from pathlib import Path
from typing import Literal

import numpy as np

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation, Label
from fbod.labels.clip import BOX, Clip
from fbod.labels.formats import FormatName
from fbod.labels.media_index import Media, MediaIndex, name_of, path_of, stated_path, stem_of
from fbod.media.files import Files
from fbod.media.footage import IMAGE_SUFFIXES, Footage, Images, Video
from fbod.media.sequences import ImageSequence, stem_and_number
from strategies.checks import check_fields
from strategies.errors import InputError

MAX_BOXES_PER_FRAME = 1000
LENGTH_SLACK = 2  # frames, between a video and what a labelling tool counted


@dataclass(frozen=True)
class Layout:
    """What is otherwise worked out from the files. The fields are keys under `data`."""

    format: list[FormatName] | None = None
    stills: bool | None = None  # numbered images are photographs, not the frames of a video
    first_frame: Literal[0, 1] | None = None  # the number that labels give a video's first frame

    def __post_init__(self) -> None:
        check_fields(self)

    @property
    def formats(self) -> list[str]:
        return list(dict.fromkeys(self.format or ()))


class Assembly:
    def __init__(self, files: Files, layout: Layout, diagnostics: Diagnostics) -> None:
        self._files, self._layout, self._diagnostics = files, layout, diagnostics
        self._index = MediaIndex(files)
        self._is_video: dict[ImageSequence, bool] = {}

    def clips(self, annotations: Iterable[Annotation]) -> dict[str, list[Clip]]:
        """Return the clips by split. What names no split is for training."""
        groups: dict[tuple[Media, str], list[Annotation]] = defaultdict(list)
        for labels in annotations:
            with self._diagnostics.catching_faults():
                media, labels = self._locate(labels)
                named = labels.split or self._files.split_of(labels.origin)
                groups[media, named or self._files.split_of(path_of(media)) or "train"].append(
                    labels
                )
        footage = {}
        for key, group in groups.items():
            with self._diagnostics.catching_faults():
                footage[key] = _open(key[0], group[0], self._layout.first_frame)
        first_frame = self._first_frame([(groups[key], each) for key, each in footage.items()])

        splits: dict[str, list[Clip]] = defaultdict(list)
        namesakes = Counter((name_of(media), split) for media, split in footage)
        for (media, split), each in footage.items():
            unique = namesakes[name_of(media), split] == 1
            name = name_of(media) if unique else "/".join(self._files.parts(path_of(media)))
            with self._diagnostics.catching_faults():
                splits[split].append(_clip(_as_text(name), each, groups[media, split], first_frame))
        if self._is_video and self._layout.stills is None:
            videos = sum(self._is_video.values())
            self._diagnostics.remarks.append(
                f"Of {len(self._is_video)} runs of numbered images, {videos} look like the frames "
                "of a video, and the rest like stills; data.stills overrides that."
            )
        self._count_unused({media for media, _ in groups})
        return {key: sorted(clips, key=lambda c: c.name + "_") for key, clips in splits.items()}

    def _locate(self, labels: Annotation) -> tuple[Media, Annotation]:
        """An image that is a frame of a video, or of a run that looks like one, joins that clip."""
        index = self._index
        if labels.counts != "image":
            if media := index.media(labels):
                return media, labels
            if not labels.media:
                raise InputError(
                    f"{labels.origin}: names no video. Put it in a folder with just that one."
                )
            raise InputError(f"{labels.origin}: found no video or images of clip {labels.media}.")
        image, (prefix, number) = index.image(labels), stem_and_number(stem_of(labels.media))
        if number is not None and not self._layout.stills:
            folder = (image or stated_path(labels.media)).parent.name
            media = index.video(prefix or folder, labels)
            if media is None and image is None and not prefix:  # CVAT's names for a video's frames
                media = index.beside(labels)
            if media is None and image and self._looks_like_video(index.sequence_of[image]):
                media = index.sequence_of[image]
            if media:
                return media, replace(labels, frames={number: labels.frames[0]}, counts="number")
        if image is None:
            raise InputError(f"{labels.origin}: found no image called {stem_of(labels.media)}.")
        return image, labels

    def _looks_like_video(self, sequence: ImageSequence) -> bool:
        if sequence not in self._is_video:
            self._is_video[sequence] = self._layout.stills is False or sequence.looks_like_video()
        return self._is_video[sequence]

    def _first_frame(self, clips: list[tuple[list[Annotation], Footage]]) -> int:
        """Numbers start at 1 if none is 0, and one is just past the end of its video."""
        spans = [
            (min(frames), max(frames), len(footage))
            for group, footage in clips
            if isinstance(footage, Video) and group[0].counts == "number"
            if (frames := [frame for labels in group for frame in labels.frames])
        ]
        first: int | None = self._layout.first_frame
        if first is None and spans:
            first = all(low for low, _, _ in spans) and any(n == high for _, high, n in spans)
            if all(low for low, _, _ in spans):
                self._diagnostics.remarks.append(
                    f"No label is for frame 0. Numbers are taken to start at {first:d}; "
                    "data.first_frame overrides that."
                )
        return int(first or 0)

    def _count_unused(self, used: set[Media]) -> None:
        index, left_out = self._index, self._diagnostics.left_out
        names = {name_of(media) for media in used}
        left_out["videos with no labels"] += len(set(index.videos) - used)
        left_out["images with no labels"] += sum(
            image not in used
            and (
                (sequence := index.sequence_of.get(image)) is None or name_of(sequence) not in names
            )
            for image in index.images
        )


def _open(media: Media, labels: Annotation, first_frame: int | None) -> Footage:
    if isinstance(media, ImageSequence):
        by_frame = media.by_frame()
        # A table of frame numbers may mean the images' own numbers, or their order.
        by_order = labels.origin.suffix.lower() in (".csv", ".tsv") and (
            first_frame is not None or not labels.frames.keys() <= by_frame.keys()
        )
        if labels.counts == "position" or by_order:
            start = first_frame if by_order and first_frame else 0
            by_frame = dict(enumerate(by_frame.values(), start))
        return Images.open(by_frame, labels.size)
    if media.suffix.lower() in IMAGE_SUFFIXES:
        return Images.open({0: media}, labels.size)
    return Video.open(media)


def _clip(name: str, footage: Footage, group: list[Annotation], first_frame: int) -> Clip:
    rows, origins = [], dict[int, Path]()
    for labels in group:
        _check_fit(labels, footage)
        shift = first_frame if isinstance(footage, Video) and labels.counts == "number" else 0
        scale = footage.size * 2 if labels.relative else (1, 1, 1, 1)
        looked_at: dict[int, list[Label]] = {
            frame: [] for frame in labels.empty[: len(footage)] if footage.has(frame)
        }
        for number in labels.frames:
            if not footage.has(number - shift):
                raise InputError(
                    f"{labels.origin}: frame {number} of {name} is labelled, but {footage.path} "
                    f"has no such frame (it holds {len(footage)})."
                )
        for number, boxes in {**looked_at, **labels.frames}.items():
            frame = number - shift
            if frame in origins:
                raise InputError(
                    f"{origins[frame]} and {labels.origin} both label frame {number} of {name}. "
                    "Keep one."
                )
            if len(boxes) > MAX_BOXES_PER_FRAME:
                raise InputError(
                    f"{labels.origin}: frame {number} of {name} has {len(boxes)} boxes; "
                    f"the limit is {MAX_BOXES_PER_FRAME}."
                )
            origins[frame] = labels.origin
            rows += [
                (frame, tuple(map(mul, corners, scale)), grade, label, ignored, crowd, 0)
                for corners, label, grade, ignored, crowd in boxes
            ]
    rows.sort(key=lambda row: row[0])
    with np.errstate(over="ignore"):  # what is too large for float32 is cut to the frame later
        return Clip(name, footage, np.array(sorted(origins), np.int32), np.array(rows, BOX))


def _as_text(name: str) -> str:
    """Tables and pages cannot hold the bytes of a file name that is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _check_fit(labels: Annotation, footage: Footage) -> None:
    if labels.size not in (None, footage.size) and labels.size and not labels.relative:
        raise InputError(
            f"{labels.origin}: its labels are for a {labels.size[0]}×{labels.size[1]} frame, "
            f"but {footage.path} is {footage.size[0]}×{footage.size[1]}."
        )
    if labels.length and abs(labels.length - len(footage)) > LENGTH_SLACK:
        raise InputError(
            f"{labels.origin}: counts {labels.length} frames in {footage.path}, which has "
            f"{len(footage)}. Set the labelling tool's frame rate to the video's."
        )

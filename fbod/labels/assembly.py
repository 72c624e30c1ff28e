"""From annotations to clips: gathering each video's or image's labels, and checking them."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Interval

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation
from fbod.labels.clip import Clip
from fbod.labels.first_frame import first_frame
from fbod.labels.formats import FormatName
from fbod.labels.joining import POINTS, joined
from fbod.labels.media_index import Media, MediaIndex, name_of, path_of, stem_of
from fbod.labels.split_names import NameSplits, name_splits
from fbod.media.files import Files, stated_path
from fbod.media.footage import IMAGE_SUFFIXES, Footage, Images
from fbod.media.frames import MAX_SIDE
from fbod.media.sequences import CVAT_FRAME, ImageSequence, stem_and_number
from fbod.media.video import Video
from fbod.runtime.limits import usable_cores
from strategies.checks import check_fields
from strategies.errors import InputError

BoxSide = Annotated[float, Interval(ge=1, le=MAX_SIDE)]


@dataclass(frozen=True)
class Layout:
    """What is otherwise worked out from the files. The fields are keys under `data`."""

    format: list[FormatName] | None = None
    stills: bool | None = None  # numbered images are photographs, not the frames of a video
    first_frame: Literal[0, 1] | None = None  # the number that labels give a video's first frame
    box: BoxSide | None = None  # the side around a point
    groups: list[list[str]] | None = None  # of clips that share a scene, by names or patterns
    corrections: list[Path] | None = None  # labels that override the data set's, the last foremost
    negatives: list[Path] | None = None  # footage that holds no object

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

    def clips(
        self, annotations: Iterable[Annotation], naming: NameSplits = name_splits
    ) -> dict[str, list[Clip]]:
        """Return the clips by split."""
        located, diagnostics = [], self._diagnostics
        for labels in annotations:
            with diagnostics.catching_faults():
                located.append(self._locate(labels))
        groups: dict[tuple[Media, str], list[Annotation]] = defaultdict(list)
        named = naming([(labels, path_of(media)) for media, labels in located], self._files)
        for (media, labels), split in zip(located, named, strict=True):
            groups[media, split].append(labels)
        footage = {}
        for key, group in groups.items():
            with diagnostics.catching_faults():
                footage[key] = _open(key[0], group[0], self._layout.first_frame)
        with ThreadPoolExecutor(usable_cores()) as pool:  # to know its length, a video is decoded
            list(pool.map(len, (each for each in footage.values() if isinstance(each, Video))))
        firsts = self._first_frames([(each, groups[key]) for key, each in footage.items()])

        splits: dict[str, list[Clip]] = defaultdict(list)
        namesakes = Counter((name_of(media), split) for media, split in footage)
        for (media, split), each in footage.items():
            unique = namesakes[name_of(media), split] == 1
            name = name_of(media) if unique else "/".join(self._files.parts(path_of(media)))
            with diagnostics.catching_faults():
                clip = self._clip(_as_text(name), each, groups[media, split], firsts)
                if len(clip.frames):
                    splits[split].append(clip)
        boxes = sum(len(clip.boxes) for clips in splits.values() for clip in clips)
        if diagnostics.left_out[POINTS] and not boxes:
            raise InputError(
                f"{self._files.root}: the labels are points. Set data.box to the side, in pixels, "
                "of the box to put around each."
            )
        if self._is_video and self._layout.stills is None:
            videos = sum(self._is_video.values())
            self._diagnostics.remarks.append(
                f"Of {len(self._is_video)} runs of numbered images, {videos} look like the frames "
                "of a video, and the rest like stills; data.stills overrides that."
            )
        self._count_unused({media for media, _ in groups})
        return {key: sorted(clips, key=lambda c: c.name + "_") for key, clips in splits.items()}

    def _clip(
        self, name: str, footage: Footage, group: list[Annotation], firsts: dict[str, int]
    ) -> Clip:
        def first(labels: Annotation) -> int:
            is_numbered = isinstance(footage, Video) and labels.counts == "number"
            return firsts[labels.origin.suffix] if is_numbered else 0

        numbered = [(labels, first(labels)) for labels in group]
        return joined(name, footage, numbered, self._layout.box, self._diagnostics.left_out)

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
            raise InputError(
                f"{labels.origin}: found no video or images of clip {labels.media}. If it was "
                "renamed, give it that name again."
            )
        stem = stem_of(labels.media)
        image, (prefix, number) = index.image(labels), stem_and_number(stem)
        if number is not None and not self._layout.stills:
            folder = (image or stated_path(labels.media)).parent.name
            media = index.video(labels.video or prefix or folder, labels)
            if media is None and image is None and not (prefix or labels.video):
                media = index.beside(labels)
            if media is None and image and self._looks_like_video(index.sequence_of[image]):
                media = index.sequence_of[image]
            if media:
                from_zero = isinstance(media, Path) and not image and CVAT_FRAME.fullmatch(stem)
                counts: Any = "position" if from_zero else "number"
                return media, replace(labels, frames={number: labels.frames[0]}, counts=counts)
        if image is None:
            raise InputError(
                f"{labels.origin}: found no image or video called {labels.video or stem}."
            )
        return image, labels

    def _looks_like_video(self, sequence: ImageSequence) -> bool:
        if sequence not in self._is_video:
            self._is_video[sequence] = self._layout.stills is False or sequence.looks_like_video()
        return self._is_video[sequence]

    def _first_frames(self, clips: list[tuple[Footage, list[Annotation]]]) -> dict[str, int]:
        """By the label files' ending, since each format counts in its own way."""
        numbered: dict[str, list[tuple[Video, list[Annotation]]]] = defaultdict(list)
        for footage, group in clips:
            for ending in {labels.origin.suffix for labels in group}:
                own = [e for e in group if e.counts == "number" and e.origin.suffix == ending]
                if own and isinstance(footage, Video):
                    numbered[ending].append((footage, own))
        firsts: dict[str, int] = dict.fromkeys(numbered, self._layout.first_frame or 0)
        for ending in numbered if self._layout.first_frame is None else ():
            with self._diagnostics.catching_faults():
                firsts[ending] = first_frame(numbered[ending], self._diagnostics)
        return firsts

    def _count_unused(self, used: set[Media]) -> None:
        index, left_out = self._index, self._diagnostics.left_out
        names = {name_of(media) for media in used}
        self._files.count_passed_over(left_out)
        left_out["videos with no labels"] += len(set(index.videos) - used)
        left_out["images with no labels"] += sum(
            image not in used
            and (
                (sequence := index.sequence_of.get(image)) is None or name_of(sequence) not in names
            )
            for image in index.images
        )


def _open(media: Media, labels: Annotation, first: int | None) -> Footage:
    if isinstance(media, ImageSequence):
        by_frame = media.by_frame()
        # A table of frame numbers may mean the images' own numbers, or their order.
        by_order = labels.origin.suffix.lower() in (".csv", ".tsv") and (
            first is not None or not labels.frames.keys() <= by_frame.keys()
        )
        if labels.counts == "position" or by_order:
            start = first if by_order and first else 0
            by_frame = dict(enumerate(by_frame.values(), start))
        return Images.open(by_frame, labels.size)
    if media.suffix.lower() in IMAGE_SUFFIXES:
        return Images.open({0: media}, labels.size)
    return Video.open(media)


def _as_text(name: str) -> str:
    """Tables and pages cannot hold the bytes of a file name that is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")

"""Finding the video or images that a label file means. Its paths are often another machine's."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from fbod.labels.annotation import Annotation
from fbod.media.files import VIDEO_SUFFIXES, Files, folded, shared_start, stated_path
from fbod.media.footage import IMAGE_SUFFIXES
from fbod.media.sequences import ImageSequence, sequences_among
from strategies.errors import InputError

Media = Path | ImageSequence  # a video, or images in its place
KNOWN_ENDINGS = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".json", ".txt", ".xml"}
LABEL_FOLDERS = ("annotations", "labels", "gt")  # the footage lies beside these, not in them
PLAIN_FOLDERS = {"img", "img1", "images", "frames", "default"}  # their parent names the clip


def stem_of(media: str) -> str:
    path = stated_path(media)
    return path.stem if path.suffix.lower() in KNOWN_ENDINGS else path.name


def name_of(media: Media) -> str:
    if isinstance(media, Path):
        return media.stem
    names = (part for part in reversed(media.path.parts) if folded(part) not in PLAIN_FOLDERS)
    return next(names)


def path_of(media: Media) -> Path:
    return media if isinstance(media, Path) else media.path


class MediaIndex:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.videos, self.images = files.videos, files.ending(IMAGE_SUFFIXES)
        self._videos_named, self._is_video = _by_name(self.videos), set(self.videos)

    @cached_property
    def sequences(self) -> list[ImageSequence]:
        return sequences_among(self.images)

    @cached_property
    def sequence_of(self) -> dict[Path, ImageSequence]:
        return {path: sequence for sequence in self.sequences for _, path in sequence.numbered}

    def image(self, labels: Annotation) -> Path | None:
        return self._likeliest(self._images_named.get(folded(stem_of(labels.media)), []), labels)

    def video(self, name: str, labels: Annotation) -> Path | None:
        found = self._videos_named.get(folded(name)) or self._videos_by_letters.get(
            folded(name), []
        )
        return self._likeliest(found, labels)

    def media(self, labels: Annotation) -> Media | None:
        """Return the video that `labels` name, else their images. Only the nameless look around."""
        if labels.reviewed and (stated := _at_its_path(labels)):  # cameras reuse their names
            return stated
        name = stem_of(labels.media)
        if named := self.video(name, labels) or self._sequence(name, labels):
            return named
        if labels.counts != "position":
            return _at_its_path(labels)
        names_a_video = stated_path(labels.media).suffix.lower() in VIDEO_SUFFIXES
        return self._named_as(labels) if names_a_video else self.beside(labels)

    def beside(self, labels: Annotation) -> Media | None:
        """Return the video named as the label file or its folder, or the only one nearest it."""
        if (video := self._named_as(labels)) or labels.origin.suffix.lower() == ".mat":
            return video
        folder = self._files.parts(labels.origin.parent)
        around = (self._media_under.get(folder[:depth]) for depth in range(len(folder), -1, -1))
        near = next(filter(None, around), [])
        return near[0] if len(near) == 1 else None

    def _named_as(self, labels: Annotation) -> Path | None:
        folders = (
            name for name in labels.origin.parts[-2::-1] if folded(name) not in LABEL_FOLDERS
        )
        names = labels.origin.stem, next(folders)
        return next(filter(None, (self.video(name, labels) for name in names)), None)

    def _sequence(self, name: str, labels: Annotation) -> ImageSequence | None:
        return self._likeliest(self._sequences_named.get(folded(name), []), labels)

    @cached_property
    def _media_under(self) -> dict[tuple[str, ...], list[Media]]:
        """By folder: its videos, or if it has none, its sequences."""
        under: dict[tuple[str, ...], list[Media]] = {}
        for kind in (self.sequences, self.videos):
            own = defaultdict(list)
            for media in kind:
                parts = self._files.parts(path_of(media))
                for depth in range(len(parts) + 1):
                    own[parts[:depth]].append(media)
            under |= own
        return under

    @cached_property
    def _videos_by_letters(self) -> dict[str, list[Path]]:
        """An upload loses its name's spaces and brackets, and an unusual ending stays on."""
        named = defaultdict(list)
        for video in self.videos:
            for name in {_letters(video.stem), _letters(video.name)} - {""}:
                named[name].append(video)
        return named

    @cached_property
    def _images_named(self) -> dict[str, list[Path]]:
        return _by_name(self.images)

    @cached_property
    def _sequences_named(self) -> dict[str, list[ImageSequence]]:
        return _by_name(self.sequences)

    def _likeliest[Found: Media](
        self, candidates: Sequence[Found], labels: Annotation
    ) -> Found | None:
        """Prefer what agrees with the stated path, then what lies as the label file does."""
        if len(candidates) < 2:
            return next(iter(candidates), None)
        stated = [folded(part) for part in reversed(stated_path(labels.media).parts)]
        origin = self._files.parts(labels.origin.parent)
        split = labels.split or self._files.split_of(labels.origin)

        def likeness(candidate: Media) -> tuple[object, ...]:
            path = path_of(candidate)
            own, folders = [folded(p) for p in reversed(path.parts)], self._files.parts(path.parent)
            return (
                shared_start(own[1:], stated[1:]),
                split is not None and self._files.split_of(path) == split,
                len(set(folders) & set(origin)),
                shared_start(folders, origin),
                own[:1] == stated[:1],
                "image" in own[1],  # beside JPEGImages, VOC has masks of the same names
                0 if path in self._is_video else -len(folders),
            )

        first, second = sorted(candidates, key=likeness, reverse=True)[:2]
        if likeness(first) == likeness(second) and not _are_copies(first, second):
            raise InputError(
                f"{labels.origin}: could mean {path_of(first)} or {path_of(second)}. Keep one."
            )
        return first


def _at_its_path(labels: Annotation) -> Media | None:
    """A table may give a whole path: a video's, a still's, or that of any frame of a sequence."""
    path = Path(labels.media)
    if not (path.is_absolute() and path.is_file()):
        return None
    if path.suffix.lower() not in IMAGE_SUFFIXES or set(labels.frames) == {0}:
        return path
    sequences = sequences_among(sorted(path.parent.glob(f"*{path.suffix}")))
    return next((each for each in sequences if path in each.by_frame().values()), None)


def _are_copies(a: Media, b: Media) -> bool:
    return isinstance(a, Path) and isinstance(b, Path) and filecmp.cmp(a, b, shallow=False)


def _letters(name: str) -> str:
    return re.sub(r"[^-\w.]", "", folded(name).replace(" ", "_"))


def _by_name[Found: Media](media_list: Sequence[Found]) -> dict[str, list[Found]]:
    named = defaultdict(list)
    for media in media_list:
        named[folded(name_of(media))].append(media)
    return named

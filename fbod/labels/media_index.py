"""Finding the video or images that a label file means. Its paths are often another machine's."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath

from fbod.labels.annotation import Annotation
from fbod.media.files import Files, folded
from fbod.media.footage import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from fbod.media.sequences import ImageSequence, sequences_among
from strategies.errors import InputError

Media = Path | ImageSequence  # a video, or images in its place
KNOWN_ENDINGS = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".json", ".txt", ".xml"}
PLAIN_FOLDERS = {"img", "img1", "images", "frames", "default"}  # their parent names the clip


def stated_path(media: str) -> PurePosixPath:
    return PurePosixPath(media.replace("\\", "/"))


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
        self.videos, self.images = files.ending(VIDEO_SUFFIXES), files.ending(IMAGE_SUFFIXES)
        self._videos_named = _by_name(self.videos)

    @cached_property
    def sequences(self) -> list[ImageSequence]:
        return sequences_among(self.images)

    @cached_property
    def sequence_of(self) -> dict[Path, ImageSequence]:
        return {path: sequence for sequence in self.sequences for _, path in sequence.numbered}

    def image(self, labels: Annotation) -> Path | None:
        return self._likeliest(self._images_named.get(folded(stem_of(labels.media)), []), labels)

    def video(self, name: str, labels: Annotation) -> Path | None:
        return self._likeliest(self._videos_named.get(folded(name), []), labels)

    def media(self, labels: Annotation) -> Media | None:
        """Return the video that `labels` name, else their images, else what lies beside them."""
        name = stem_of(labels.media)
        named = self.video(name, labels) or self._likeliest(
            self._sequences_named.get(folded(name), []), labels
        )
        return named or (self.beside(labels) if labels.counts == "position" else None)

    def beside(self, labels: Annotation) -> Media | None:
        """Return the only reel in the label file's folder, or one named as the file or folder."""
        home = labels.origin.parent
        home = home.parent if folded(home.name) in ("gt", "annotations") else home
        for name in (labels.origin.stem, home.name):
            if video := self.video(name, labels):
                return video
        if labels.origin.suffix.lower() == ".mat":
            return None
        near = self._media_under.get(home, [])
        return near[0] if len(near) == 1 else None

    @cached_property
    def _media_under(self) -> dict[Path, list[Media]]:
        """By folder: its videos, or if it has none, its runs."""
        return _by_ancestor(self.sequences) | _by_ancestor(self.videos)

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
                _shared_start(own[1:], stated[1:]),
                split is not None and self._files.split_of(path) == split,
                len(set(folders) & set(origin)),
                _shared_start(folders, origin),
                own[:1] == stated[:1],
                "image" in own[1],  # beside JPEGImages, VOC has masks of the same names
                -len(folders),
            )

        first, second = sorted(candidates, key=likeness, reverse=True)[:2]
        if likeness(first) == likeness(second):
            raise InputError(
                f"{labels.origin}: could mean {path_of(first)} or {path_of(second)}. Keep one."
            )
        return first


def _shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False))))


def _by_ancestor(media_list: Sequence[Media]) -> dict[Path, list[Media]]:
    under = defaultdict(list)
    for media in media_list:
        for folder in (path_of(media), *path_of(media).parents):
            under[folder].append(media)
    return under


def _by_name[Found: Media](media_list: Sequence[Found]) -> dict[str, list[Found]]:
    named = defaultdict(list)
    for media in media_list:
        named[folded(name_of(media))].append(media)
    return named

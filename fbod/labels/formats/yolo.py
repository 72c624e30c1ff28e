"""YOLO: a text file per image, of a class and the box's centre and size in shares of the image."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation, Format, Label, around
from fbod.labels.formats.yolo_exports import NAME_LISTS, Export, exports_in
from fbod.labels.parsing import folders_like, read_lines
from fbod.media.files import Files, by_folder, folded, split_named, stated_path
from fbod.media.footage import IMAGE_SUFFIXES
from fbod.media.sequences import CVAT_FRAME

LIKE = r"^\W*\d+(\.0*)?([ \t]+[-+.\deEnNaA]+){4,}\s*(\n|\r|$)"
MAX_FILE_BYTES = 4 * 2**20


def _claim(files: Files) -> list[Path]:
    """Return the label files, the images among theirs that have none, and the lists of images."""
    stray = (*NAME_LISTS, "readme.txt")
    texts = [path for path in files.ending({".txt"}) if folded(path.name) not in stray]
    # Many frames of a video may be empty, and an empty file looks like nothing.
    folders = {p.parent for p in folders_like([p for p in texts if p.stat().st_size], LIKE)}
    if not folders:
        return []
    lists = exports_in(files).lists
    labels = [path for path in texts if path.parent in folders and path not in lists]
    homes, images = _image_folders(files, labels), files.ending(IMAGE_SUFFIXES)
    known = {(homes.get(path.parent), folded(path.stem)) for path in labels}
    labelled = set(homes.values())
    background = [
        p for p in images if p.parent in labelled and (p.parent, folded(p.stem)) not in known
    ]
    return [*labels, *background, *lists]


def _image_folders(files: Files, labels: list[Path]) -> dict[Path, Path]:
    """Match each folder of labels with one that has its images, and lies as it does."""
    with_stem, homes = defaultdict(list), {}
    for image in files.ending(IMAGE_SUFFIXES):
        with_stem[folded(image.stem)].append(image.parent)
    for folder, paths in by_folder(labels).items():
        counts = Counter(home for path in paths[:200] for home in with_stem[folded(path.stem)])
        shared = {home: len(set(home.parts) & set(folder.parts)) for home in counts}
        if counts:
            homes[folder] = max(counts, key=lambda home: (shared[home], counts[home]))
    return homes


def _read(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    exports = exports_in(files)
    if path in exports.lists:
        yield from _empty_frames(path, files)
        return
    export = exports.of(path.parent)
    lines = read_lines(path, MAX_FILE_BYTES) if path.suffix.lower() == ".txt" else []
    labels = Annotation(
        path, path.name, {0: [_read_line(line, export) for line in lines]}, relative=True
    )
    if listing := exports.listing(path):
        labels.split, labels.hint = split_named([listing[0].stem]), listing[2]
    else:
        labels.hint = export.split_of(files.parts(path.parent))
    yield labels


def _empty_frames(listing: Path, files: Files) -> Iterator[Annotation]:
    """CVAT lists every frame of a video, and writes a file only for those with a box."""
    exports = exports_in(files)
    frames = [
        line for line in map(stated_path, read_lines(listing)) if CVAT_FRAME.fullmatch(line.stem)
    ]
    if frames and files.videos:
        others = [*files.ending({".txt"}), *files.ending(IMAGE_SUFFIXES)]
        near = (path for path in others if path.is_relative_to(listing.parent))
        known = {path.stem for path in near if (exports.listing(path) or [None])[0] == listing}
        split = split_named([listing.stem])
        for line in frames:
            if line.stem not in known:
                yield Annotation(listing, line.name, {0: []}, relative=True, split=split)


def _read_line(line: str, export: Export) -> Label:
    names, (number, *values) = export.names, map(float, line.split())
    if len(values) in (4, 5) or export.keypoints:  # a fifth is a track, or a model's confidence
        x, y, width, height = values[:4]
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) > 5 and len(values) % 2 == 0:
        corners = around(zip(values[::2], values[1::2], strict=True))
    else:
        raise ValueError(f"{line!r} is not a class with a box or a polygon")
    if max(values[:4]) > 1.5:
        raise ValueError(f"{line!r} is not in shares of the image's size")
    if names and number not in names:
        raise ValueError(f"class {number:g} is not among the {len(names)} that have a name")
    return Label.of(corners, names.get(int(number), f"{number:g}"))


YOLO = Format(
    "yolo", _claim, _read, "An image with an empty label file, or with none, is labelled empty."
)

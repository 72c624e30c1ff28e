"""YOLO: a text file per image, of a class and the box's centre and size in shares of the image."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation, Format, Label, around
from fbod.labels.parsing import decoded, folders_like, label_errors, read_bytes, read_lines
from fbod.media.files import Files, by_folder, folded, split_named
from fbod.media.footage import IMAGE_SUFFIXES

LIKE = r"^\W*\d+(\.0*)?([ \t]+[-+.\deEnNaA]+){4,}\s*(\n|\r|$)"
MAX_FILE_BYTES, MAX_NAMES_BYTES = 4 * 2**20, 2**18
NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "labels.txt")


def _claim(files: Files) -> list[Path]:
    """Return the label files, and the images beside them that have none: those show background."""
    stray = (*NAME_LISTS, "readme.txt")
    texts = [path for path in files.ending({".txt"}) if folded(path.name) not in stray]
    # Many frames of a video may be empty, and an empty file looks like nothing.
    folders = {p.parent for p in folders_like([p for p in texts if p.stat().st_size], LIKE)}
    labels = [path for path in texts if path.parent in folders and not _is_list(path)]
    known = {(_mirrored(path.parent), folded(path.stem)) for path in labels}
    labelled_folders = set(map(_mirrored, folders))
    return labels + [
        image
        for folder, images in by_folder(files.ending(IMAGE_SUFFIXES)).items()
        if _mirrored(folder) in labelled_folders
        for image in images
        if (_mirrored(folder), folded(image.stem)) not in known
    ]


def _read(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    lines = read_lines(path, MAX_FILE_BYTES) if path.suffix.lower() == ".txt" else []
    labels = [_read_line(line, _names(files)) for line in lines]
    split = _listed(files).get(folded(path.stem))
    yield Annotation(path, path.name, {0: labels}, relative=True, split=split)


def _read_line(line: str, names: dict[int, str]) -> Label:
    number, *values = map(float, line.split())
    if len(values) in (4, 5):  # a fifth is a model's confidence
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


@lru_cache(maxsize=1)
def _names(files: Files) -> dict[int, str]:
    for path in sorted(files.ending({".yaml", ".yml"}), key=lambda path: len(path.parts)):
        if b"names" in (content := read_bytes(path, MAX_NAMES_BYTES)).replace(b"\0", b""):
            with label_errors(path):
                if names := _names_in_yaml(decoded(content)):
                    return names
    lists = [p for p in files.ending({".txt", ".names"}) if folded(p.name) in NAME_LISTS]
    return dict(enumerate(read_lines(lists[0], MAX_NAMES_BYTES))) if lists else {}


def _names_in_yaml(text: str) -> dict[int, str]:
    try:
        if any(isinstance(event, AliasEvent) for event in YAML(typ="safe").parse(text)):
            raise ValueError("it uses YAML aliases, which can expand without bound")
        names = YAML(typ="base").load(text).get("names") or []  # as text: 007 is a name
    except YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {int(number): str(name) for number, name in pairs}


@lru_cache(maxsize=1)
def _listed(files: Files) -> dict[str, str | None]:
    """Return the split of each image that a list such as `train.txt` names."""
    return {
        folded(Path(line.replace("\\", "/")).stem): split_named([path.stem])
        for path in filter(_is_list, files.ending({".txt"}))
        for line in read_lines(path)
    }


def _is_list(path: Path) -> bool:
    return split_named([path.stem]) is not None


def _mirrored(folder: Path) -> tuple[str, ...]:
    return tuple("images" if part == "labels" else part for part in map(folded, folder.parts))


YOLO = Format(
    "yolo", _claim, _read, "An image with an empty label file, or with none, is labelled empty."
)

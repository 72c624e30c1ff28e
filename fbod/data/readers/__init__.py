"""One small reader per label format, and recognising which of them a folder is in."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from fbod.data.files import Files, by_folder
from fbod.data.readers import coco, cvat, label_studio, labelme, matlab, mot, spreadsheet, voc, yolo
from fbod.data.readers.annotation import Annotation, Findings, Format
from fbod.data.readers.parsing import blaming, read_bytes, read_json
from fbod.errors import InputError

FormatName = Literal[
    "fbd-sv", "matlab", "imagenet-vid", "voc", "coco", "yolo", "cvat", "mot", "labelme",
    "label-studio", "csv",
]  # fmt: skip

# FBD-SV-2024 holds its labels in two forms, so these two win over whatever else is there.
FIRST_CHOICE = [voc.FBD_SV, matlab.MATLAB]
BY_FILE = [coco.COCO, cvat.CVAT, mot.MOT, label_studio.LABEL_STUDIO, spreadsheet.CSV]
BY_FOLDER = [voc.IMAGENET_VID, voc.VOC, yolo.YOLO, labelme.LABELME]  # these get what is left
FORMATS = {each.name: each for each in FIRST_CHOICE + BY_FILE + BY_FOLDER}
STRANGERS_CHECKED = 20


class NoLabels(InputError):
    """The folder holds no label file of any format."""


def recognise(files: Files, name: str | None, only: Path | None) -> tuple[Format, list[Path]]:
    """Return the format and its label files: all under the root, or `only` one."""
    if name and only:
        return FORMATS[name], [only]
    place, claims, taken = only or files.root, {}, set[Path]()
    for each in FORMATS.values():
        paths = [path for path in each.claims(files) if only in (None, path) and path not in taken]
        if each in BY_FILE:
            taken.update(paths)
        if paths and name in (None, each.name):
            claims[each.name] = paths
            if each in FIRST_CHOICE:
                break
    if len(claims) > 1:
        found = ", ".join(f"{key} ({paths[0].name})" for key, paths in claims.items())
        raise InputError(f"{place}: holds labels as {found}. Choose one with data.format.")
    if not claims:
        _check_syntax([only] if only else files.ending({".json", ".xml"}))
        raise NoLabels(
            f"{place}: found no labels as {name or 'any of ' + ', '.join(FORMATS)}. "
            "docs/data.md shows each layout."
        )
    ((name, paths),) = claims.items()
    return FORMATS[name], paths


def read_annotations(
    kind: Format, paths: list[Path], files: Files, findings: Findings
) -> Iterator[Annotation]:
    for path in paths:
        with findings.noting_faults(), blaming(path):
            yield from kind.read(path, files, findings)


def check_strangers(paths: list[Path], files: Files, findings: Findings) -> None:
    """Beside the label files, one that no reader claims may be a label file that was damaged."""
    claimed, folders = set(paths), by_folder(paths)
    strangers = [
        path
        for path in files.ending({".json", ".xml", ".csv"} & {p.suffix.lower() for p in paths[:99]})
        if path not in claimed and path.parent in folders
    ]
    _check_syntax(strangers)
    if strangers:
        findings.left_out[f"files in no known format, such as {strangers[0].name}"] += len(
            strangers
        )


def _check_syntax(paths: list[Path]) -> None:
    for path in paths[:STRANGERS_CHECKED]:
        with blaming(path):
            if path.suffix.lower() == ".json":
                read_json(path)
            elif path.suffix.lower() == ".xml":
                ElementTree.fromstring(read_bytes(path))

"""One small reader per label format, and recognising which of them a folder is in."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation
from fbod.labels.formats import (
    anti_uav,
    coco,
    counted,
    cvat,
    label_studio,
    labelme,
    matlab,
    mot,
    spreadsheet,
    voc,
    yolo,
)
from fbod.labels.parsing import label_errors, read_bytes, read_json
from fbod.media.files import Files, by_folder
from strategies.errors import InputError

FormatName = Literal[
    "fbd-sv", "matlab", "imagenet-vid", "voc", "coco", "yolo", "cvat", "mot", "labelme",
    "label-studio", "csv", "anti-uav", "drone-vs-bird", "nps-drones", "visdrone",
]  # fmt: skip

# FBD-SV-2024 holds its labels in two forms, so these two win over whatever else is there.
FIRST_CHOICE = [voc.FBD_SV, matlab.MATLAB]
BY_FILE = [
    coco.COCO, cvat.CVAT, mot.MOT, label_studio.LABEL_STUDIO, spreadsheet.CSV, anti_uav.ANTI_UAV,
    counted.DRONE_VS_BIRD, counted.NPS_DRONES, mot.VISDRONE,
]  # fmt: skip
BY_FOLDER = [voc.IMAGENET_VID, voc.VOC, yolo.YOLO, labelme.LABELME]  # these get what is left
FORMATS = {each.name: each for each in FIRST_CHOICE + BY_FILE + BY_FOLDER}
FIRST_NAMES = [each.name for each in FIRST_CHOICE]
UNCLAIMED_CHECKED = 20

Claims = dict[str, list[Path]]  # label files by format


def label_files(files: Files, formats: Collection[str], only: Path | None) -> Claims:
    """Return the label files of `formats`, else of those found: under the root, or `only` one."""
    if only and only.is_file() and len(formats) == 1:
        return {name: [only] for name in formats}
    claims, taken = Claims(), set[Path]()

    def is_wanted(path: Path) -> bool:
        return only is None or path.is_relative_to(only)

    for each in FORMATS.values():
        if each in BY_FOLDER and each.name not in formats and claims.keys() & FIRST_NAMES:
            continue
        paths = [path for path in each.claims(files) if is_wanted(path) and path not in taken]
        if each in BY_FILE:
            taken.update(paths)
        if paths:
            claims[each.name] = paths
    if not claims or set(formats) - claims.keys():  # the labels may be there, but damaged
        _check_syntax(list(filter(is_wanted, files.ending({".json", ".xml"}))))
    return claims


def recognise(
    files: Files, formats: Collection[str], only: Path | None, diagnostics: Diagnostics
) -> Claims:
    """Several formats are joined only if asked: they may be the same labels twice."""
    place, claims = only or files.root, label_files(files, formats, only)
    chosen = formats or [name for name in claims if name in FIRST_NAMES][:1] or list(claims)
    if not formats and len(chosen) > 1:
        found = ", ".join(f"{name} ({claims[name][0].name})" for name in chosen)
        raise InputError(
            f"{place}: holds labels as {found}. If they are the same labels, choose one with "
            f"data.format. If they label different frames, set it to [{', '.join(chosen)}]."
        )
    missing = [name for name in formats if name not in claims]
    if missing or not chosen:
        wanted = missing[0] if missing else f"any of {', '.join(FORMATS)}"
        without = " `fbod-search bootstrap` trains a detector on video with no labels."
        raise InputError(
            f"{place}: found no labels as {wanted}. docs/data.md shows each layout."
            + (without if not claims and files.videos else "")
        )
    for name in (name for name in claims if name not in chosen):
        diagnostics.left_out[f"{name} label files, which a list in data.format can add"] += len(
            claims[name]
        )
    return {name: claims[name] for name in chosen}


def read_annotations(
    claims: Claims, files: Files, diagnostics: Diagnostics
) -> Iterator[Annotation]:
    for name, paths in claims.items():
        for path in paths:
            with diagnostics.catching_faults(), label_errors(path):
                yield from FORMATS[name].read(path, files, diagnostics)


def check_unclaimed(paths: list[Path], files: Files, diagnostics: Diagnostics) -> None:
    """Beside the label files, one that no reader claims may be a label file that was damaged."""
    claimed, folders = set(paths), by_folder(paths)
    unclaimed = [
        path
        for path in files.ending({".json", ".xml", ".csv"} & {p.suffix.lower() for p in paths[:99]})
        if path not in claimed and path.parent in folders
    ]
    _check_syntax(unclaimed)
    if unclaimed:
        diagnostics.left_out[f"files in no known format, such as {unclaimed[0].name}"] += len(
            unclaimed
        )


def _check_syntax(paths: list[Path]) -> None:
    for path in paths[:UNCLAIMED_CHECKED]:
        with label_errors(path):
            if path.suffix.lower() == ".json":
                read_json(path)
            elif path.suffix.lower() == ".xml":
                ElementTree.fromstring(read_bytes(path))

"""Reading a folder's labels into clips by split: recognise, read, find the footage, clean."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from zipfile import ZipInfo

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation
from fbod.labels.assembly import Assembly, Layout
from fbod.labels.clip import ANY_CLASS, Clip
from fbod.labels.corrections import corrected, with_names
from fbod.labels.formats import FORMATS, check_unclaimed, label_files, read_annotations, recognise
from fbod.labels.labelled_frames import LabelledFrames
from fbod.labels.media_index import LABEL_FOLDERS
from fbod.labels.negatives import with_negatives
from fbod.labels.split_names import NameSplits, name_splits
from fbod.media.files import NOT_VIDEO, VIDEO_SUFFIXES, Files, folded
from fbod.media.footage import IMAGE_SUFFIXES
from fbod.storage.archives import members, unpacked
from strategies.errors import InputError


@dataclass(frozen=True)
class Conventions:
    """How a folder is understood. A stored search keeps those that it was begun with."""

    unpacks: bool = True
    naming: NameSplits = name_splits


def read_labels(
    path: Path, layout: Layout, diagnostics: Diagnostics, unpacks: bool = True
) -> tuple[Files, list[str], list[Annotation]]:
    """`path` is a folder, or one label file in it. Return the formats that were read too."""
    files, only = _files_at(path, unpacks)
    for place in layout.corrections or ():
        files.pass_over_labels(place.resolve())
    if layout.corrections and not label_files(files, layout.formats, only):
        return files, [], []
    claims = recognise(files, layout.formats, only, diagnostics)
    for name in claims:
        diagnostics.remarks.append(f"The labels are in the {name} format. {FORMATS[name].unmarked}")
    if not (only and only.is_file()):
        with diagnostics.catching_faults():
            check_unclaimed([path for own in claims.values() for path in own], files, diagnostics)
    return files, list(claims), list(read_annotations(claims, files, diagnostics))


def labelled_frames(path: Path, diagnostics: Diagnostics) -> LabelledFrames:
    """Return the frames that any label file at `path` covers, in whatever formats."""
    files, only = _files_at(path, unpacks=True)
    labelled = LabelledFrames()
    for name, paths in label_files(files, (), only).items():
        annotations = read_annotations({name: paths}, files, diagnostics)
        for clips in Assembly(files, Layout(box=1), diagnostics).clips(annotations).values():
            labelled |= LabelledFrames.in_clips(clips)
    return labelled


def read_splits(
    path: Path, layout: Layout, diagnostics: Diagnostics, conventions: Conventions
) -> dict[str, list[Clip]]:
    files, _, annotations = read_labels(path, layout, diagnostics, conventions.unpacks)
    return assembled(files, annotations, layout, diagnostics, conventions.naming)


def assembled(
    files: Files,
    annotations: list[Annotation],
    layout: Layout,
    diagnostics: Diagnostics,
    naming: NameSplits = name_splits,
) -> dict[str, list[Clip]]:
    """Return the clips by split, with the layout's corrections and negatives."""
    splits = Assembly(files, layout, diagnostics).clips(annotations, naming) if annotations else {}
    for path in layout.corrections or ():
        own = _corrections(path.resolve(), files, diagnostics)
        # Its counts of footage without labels would be of all that needs no correction.
        apart = replace(diagnostics, left_out=Counter())
        found = Assembly(files, layout, apart).clips(own)
        reviewed = any(labels.reviewed for labels in own)
        clips = [clip for split in found.values() for clip in split]
        names = class_names(splits)
        splits = corrected(splits, clips, reviewed) if splits else found
        splits = with_names(splits, names, diagnostics.left_out) if reviewed else splits
        frames = sum(len(clip.frames) for clip in clips)
        diagnostics.remarks.append(f"{path.name} corrects {frames:,} frames of {len(clips)} clips.")
    if layout.negatives:
        paths = [path.resolve() for path in layout.negatives]
        splits = with_negatives(splits, paths, bool(layout.stills), diagnostics)
    return splits


def _corrections(path: Path, footage: Files, diagnostics: Diagnostics) -> list[Annotation]:
    if path.is_file() and path.suffix.lower() == ".csv":  # as among downloads, which are not walked
        found = list(read_annotations({"csv": [path]}, footage, diagnostics))
    else:
        files, only = _files_at(path, unpacks=True)
        found = list(read_annotations(recognise(files, (), only, diagnostics), files, diagnostics))
    if not found:
        raise InputError(f"{path}: holds no label and no decision.")
    if len({labels.reviewed for labels in found}) > 1:
        raise InputError(f"{path}: holds reviews and other labels. List them one by one.")
    return found


def class_names(splits: dict[str, list[Clip]]) -> list[str]:
    """Names that differ only in letter case are one, in its commonest spelling."""
    counts = Counter(name for clips in splits.values() for c in clips for name in c.boxes["name"])
    spellings = {folded(name): name for name, _ in reversed(counts.most_common())}
    return [spellings[key] for key in sorted(spellings.keys() - {ANY_CLASS})]


def cleaned(
    splits: dict[str, list[Clip]], classes: Collection[str], left_out: Counter[str]
) -> dict[str, list[Clip]]:
    """Cut boxes to the frame, and keep those of `classes` that still have an area."""
    spellings = {folded(name): name for name in (*classes, ANY_CLASS)}
    spelt = cache(lambda name: spellings.get(folded(name), ""))

    def clean(clip: Clip) -> Clip:
        boxes = clip.boxes.copy()
        corners = boxes["corners"] = boxes["corners"].clip(0, clip.footage.size * 2)
        boxes["name"] = list(map(spelt, boxes["name"]))
        wanted = boxes["name"] != ""
        has_area = (corners[:, 2:] > corners[:, :2]).all(1)
        left_out["boxes of other classes"] += int((~wanted).sum())
        left_out["boxes with no area inside the frame"] += int((wanted & ~has_area).sum())
        left_out["frames that no label file covers"] += len(clip.footage) - len(clip.frames)
        return replace(clip, boxes=boxes[wanted & has_area])

    return {split: list(map(clean, clips)) for split, clips in splits.items()}


def _files_at(path: Path, unpacks: bool) -> tuple[Files, Path | None]:
    """Return the files in which to look for footage, and where alone to look for labels."""
    if not path.exists():
        raise InputError(f"{path}: no such folder or file.")
    if not path.is_file():
        files = Files(path)
        for archive in _still_packed(files) if unpacks else ():
            files.mount(unpacked(archive), archive)
        return files, None
    if path.suffix.lower() != ".zip":
        among_labels = folded(path.parent.name) in LABEL_FOLDERS
        return Files(path.parent.parent if among_labels else path.parent), path
    inside = Files(unpacked(path))
    if inside.videos or inside.ending(IMAGE_SUFFIXES):
        return inside, None
    (files := Files(path.parent)).mount(inside.root, path)
    return files, inside.root


def _still_packed(files: Files) -> list[Path]:
    """Return the ZIP files that hold labels or footage, and that the user has not unpacked."""
    kinds = NOT_VIDEO | VIDEO_SUFFIXES
    archives = [path for path in files.ending({".zip"}) if not path.with_suffix("").is_dir()]
    namesakes = defaultdict(list)
    for path in files.ending(kinds) if archives else ():
        namesakes[path.name].append(path)

    def is_there(archive: Path, member: ZipInfo) -> bool:
        return (archive.parent / member.filename).is_file() or any(
            path.stat().st_size == member.file_size and zlib.crc32(path.read_bytes()) == member.CRC
            for path in namesakes[Path(member.filename).name]
        )

    def is_packed(archive: Path) -> bool:
        useful = [m for m in members(archive) if Path(m.filename).suffix.lower() in kinds]
        return not all(is_there(archive, member) for member in useful[:: len(useful) // 20 + 1])

    return list(filter(is_packed, archives))

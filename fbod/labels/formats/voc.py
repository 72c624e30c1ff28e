"""Pascal VOC, a file per image, and its two forms for video: FBD-SV-2024 and ImageNet VID."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from xml.etree.ElementTree import Element

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation, Format, Label, frame_number, stated_size, turned
from fbod.labels.clip import HARDEST_GRADE
from fbod.labels.parsing import begins_like, folders_like, read_lines, read_xml
from fbod.media.files import Files, by_folder, folded, split_named

MAX_XML_BYTES = 4 * 2**20
CORNERS = ("xmin", "ymin", "xmax", "ymax")
CVATS = "object/attributes/attribute[name='rotation']"
OUTER = r"<annotation[\s/>]"
UNMARKED = "A file with no object is a frame labelled empty; a frame with no file is unlabelled."


def _claim_fbd_sv(files: Files) -> list[Path]:
    claimed = []
    for folder, paths in by_folder(files.ending({".xml"})).items():
        parts = files.parts(folder)
        if len(parts) == 2 and folded(parts[0]) == "labels" and split_named(parts[1:]):
            claimed += paths
    numbered = (path.stem.rpartition("_") for path in claimed)
    mostly = 2 * sum(bool(name and n.isdecimal()) for name, _, n in numbered) > len(claimed)
    return claimed if mostly else []


def _read_fbd_sv(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    name, _, number = path.stem.rpartition("_")
    if not (name and number.isdecimal()):
        raise ValueError("the name must end in a frame number, as bird_1_000000 does")
    size, labels = _read_file(path, graded=True)
    yield Annotation(path, name, {frame_number(number): labels}, "number", size=size)


def _claim_vid(files: Files) -> list[Path]:
    return [
        path
        for folder, paths in by_folder(folders_like(files.ending({".xml"}), OUTER)).items()
        if all(path.stem.isdecimal() for path in paths)
        and (
            "vid" in map(folded, (files.root.name, *files.parts(folder)))
            or begins_like(paths[len(paths) // 2], "<track_?id>")
        )
        for path in paths
    ]


def _read_vid(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    size, labels = _read_file(path, graded=True)
    yield Annotation(path, path.parent.name, {frame_number(path.stem): labels}, "number", size=size)


def _claim_voc(files: Files) -> list[Path]:
    for_video = set(_claim_vid(files))
    claimed = folders_like(files.ending({".xml"}), OUTER)
    return [path for path in claimed if path not in for_video]


def _read_voc(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    size, labels = _read_file(path, graded=False)
    listed = _image_sets(files, path.parent.parent)
    if listed and folded(path.stem) not in listed:
        diagnostics.left_out["images that no list in ImageSets/Main names"] += 1
        return
    # By the file's own name: <filename> is often stale after a renaming.
    yield Annotation(path, path.name, {0: labels}, size=size, split=listed.get(folded(path.stem)))


@lru_cache(maxsize=8)
def _image_sets(files: Files, home: Path) -> dict[str, str]:
    """Return each image's split. `trainval.txt` counts only for what the other lists leave."""
    lists = {
        split_named([path.stem]) or folded(path.stem): path
        for path in files.ending({".txt"})
        if path.parents[2:3] == (home,) and folded(path.parent.name) == "main"
    }
    return {
        folded(line): split
        for name, split in (("trainval", "train"), *((s, s) for s in ("train", "val", "test")))
        if name in lists
        for line in read_lines(lists[name])
    }


def _read_file(path: Path, graded: bool) -> tuple[tuple[int, int] | None, list[Label]]:
    root = read_xml(path, "annotation", MAX_XML_BYTES)
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    # VOC counts pixels from 1. CVAT, which alone writes these elements, counts from 0.
    by_cvat = root.findtext("source/annotation") == "Unknown" or root.find(CVATS) is not None
    origin = 0 if by_cvat else 1
    return size, [_read_object(element, graded, origin) for element in root.findall("object")]


def _read_object(element: Element, graded: bool, origin: int) -> Label:
    box = element.find("bndbox")
    texts = [None if box is None else box.findtext(key) for key in CORNERS]
    if not all(texts):
        raise ValueError("an <object> lacks one of <xmin>, <ymin>, <xmax> and <ymax>")
    xmin, ymin, xmax, ymax = (float(text) for text in texts if text)
    degrees = float(element.findtext("attributes/attribute[name='rotation']/value") or 0)
    corners, name = (
        turned((xmin - origin, ymin - origin, xmax, ymax), degrees),
        element.findtext("name") or "",
    )
    difficult = (element.findtext("difficult") or "").strip().lower()
    if not graded:
        return Label.of(corners, name, ignored=difficult not in ("", "0", "false", "unspecified"))
    # For video, `difficult` is a grade, not VOC's flag to ignore the box.
    if float(difficult or 0) not in range(HARDEST_GRADE + 1):
        raise ValueError(f"<difficult> is {difficult}, but grades run from 0 to {HARDEST_GRADE}")
    return Label.of(corners, name, int(float(difficult or 0)))


FBD_SV = Format("fbd-sv", _claim_fbd_sv, _read_fbd_sv, UNMARKED)
IMAGENET_VID = Format("imagenet-vid", _claim_vid, _read_vid, UNMARKED)
VOC = Format("voc", _claim_voc, _read_voc, UNMARKED)

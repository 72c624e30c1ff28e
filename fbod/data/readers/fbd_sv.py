"""The FBD-SV-2024 layout: labels/SPLIT/CLIP_000000.xml beside videos/SPLIT or images/SPLIT."""

import math
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from fbod.data.clip import HARDEST_GRADE, Clip, Label, labelled_clip
from fbod.data.footage import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Footage, Images, Video
from fbod.data.readers.folders import files_by_stem, split_folders, subfolders
from fbod.errors import InputError

MAX_XML_BYTES = 4 * 2**20


def read(root: Path, notes: list[str]) -> dict[str, list[Clip]]:
    labels, videos, images = (
        split_folders(subfolders(root).get(kind)) for kind in ("labels", "videos", "images")
    )
    splits = {
        split: _read_split(folder, videos.get(split), images.get(split), notes)
        for split, folder in labels.items()
    }
    return splits if any(splits.values()) else {}


def _read_split(
    label_folder: Path, video_folder: Path | None, image_folder: Path | None, notes: list[str]
) -> list[Clip]:
    label_files = _by_clip_and_frame(files_by_stem(label_folder, {".xml"}))
    videos = files_by_stem(video_folder, VIDEO_SUFFIXES)
    needs_images = label_files.keys() - videos.keys()
    images = _by_clip_and_frame(files_by_stem(image_folder, IMAGE_SUFFIXES)) if needs_images else {}
    clips = []
    for name, files in label_files.items():
        if name not in videos and name not in images:
            raise InputError(f"{files[min(files)]}: found no video or images of clip {name}.")
        footage = Video.open(videos[name]) if name in videos else Images.open(images[name])
        labels = {frame: _read_voc(file, footage) for frame, file in files.items()}
        clips.append(labelled_clip(name, footage, labels, label_folder))
    if unlabelled := (videos.keys() | images.keys()) - label_files.keys():
        notes.append(f"Left out {len(unlabelled)} clips with no labels in {label_folder}.")
    return clips


def _by_clip_and_frame(files: dict[str, Path]) -> dict[str, dict[int, Path]]:
    clips: dict[str, dict[int, Path]] = defaultdict(dict)
    for stem, path in files.items():
        name, _, number = stem.rpartition("_")
        if not (name and number.isdecimal()):
            raise InputError(f"{path}: the name must end in a frame number, as bird_1_000000 does.")
        if clips[name].setdefault(int(number), path) != path:
            raise InputError(f"{path} and {clips[name][int(number)]} are one frame. Keep one.")
    return clips


def _read_voc(path: Path, footage: Footage) -> list[Label]:
    if path.stat().st_size > MAX_XML_BYTES:
        raise InputError(f"{path}: larger than the {MAX_XML_BYTES >> 20} MiB limit for one frame.")
    try:
        root = ElementTree.fromstring(path.read_bytes())
        if root.tag != "annotation":
            raise ValueError(f"the outer element is <{root.tag}>, not <annotation>")
        _check_size(root.find("size"), footage)
        return [_read_object(element) for element in root.findall("object")]
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: bad Pascal VOC labels: {error}.") from error


def _check_size(size: ElementTree.Element | None, footage: Footage) -> None:
    if size is None:
        return
    width, height = (float(size.findtext(side) or 0) for side in ("width", "height"))
    if width and height and (width, height) != footage.size:
        raise ValueError(
            f"they are for a {width:g}×{height:g} frame, "
            f"but {footage.path} is {footage.size[0]}×{footage.size[1]}"
        )


def _read_object(element: ElementTree.Element) -> Label:
    box = element.find("bndbox")
    texts = [None if box is None else box.findtext(k) for k in ("xmin", "ymin", "xmax", "ymax")]
    if not all(texts):
        raise ValueError("an <object> lacks one of <xmin>, <ymin>, <xmax> and <ymax>")
    xmin, ymin, xmax, ymax = (float(text) for text in texts if text)
    if not math.isfinite(xmin + ymin + xmax + ymax):
        raise ValueError("a corner is not a finite number")
    # In this layout `difficult` is a grade, not VOC's flag to ignore the box.
    grade = float((element.findtext("difficult") or "").strip() or 0)
    if grade not in range(HARDEST_GRADE + 1):
        raise ValueError(f"<difficult> is {grade:g}, but grades run from 0 to {HARDEST_GRADE}")
    name = (element.findtext("name") or "object").strip().lower()
    return Label((xmin - 1, ymin - 1, xmax, ymax), name, int(grade))

"""COCO JSON: a file per split, or one for all."""

from collections.abc import Iterator
from pathlib import Path

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import Annotation, Format, Label, corners_of, stated_size, turned
from fbod.labels.parsing import begins_like, files_like, read_json
from fbod.labels.split_names import words
from fbod.media.files import Files, split_named

LIKE = r'^\W*\{[\s\S]*"(images|categories)"\s*:\s*\[|^\W*\{[\s\S]*"image_id"'
OUR_MARK = "Detections by fbod-search, not checked by anyone"
OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")


def _claim(files: Files) -> list[Path]:
    return [
        path
        for path in files_like(files, ".json", LIKE)
        if not path.name.startswith(OTHER_TASKS) and not begins_like(path, OUR_MARK)
    ]


def _read(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    content, split = read_json(path), split_named(words(path.stem))
    if split == "test" and not content.get("annotations"):
        diagnostics.left_out["images of a test file with no label at all"] += len(content["images"])
        return
    # CVAT calls every mask a crowd. Only its exports have `attributes`.
    by_cvat = path.stem.endswith("_default") or any(
        "attributes" in b for b in content["annotations"]
    )
    names = {category["id"]: category["name"] for category in content["categories"]}
    labels: dict[object, list[Label]] = {image["id"]: [] for image in content["images"]}
    if len(labels) < len(content["images"]):
        raise ValueError("two images have one id")
    for box in content["annotations"]:
        if box["image_id"] not in labels or box["category_id"] not in names:
            raise ValueError(f"annotation {box.get('id')} names an unlisted image or category")
        if not box.get("bbox"):
            diagnostics.left_out["shapes that enclose no area"] += 1
            continue
        attributes = box.get("attributes")
        degrees = attributes.get("rotation", 0) if isinstance(attributes, dict) else 0
        corners = turned(corners_of(*map(float, box["bbox"])), float(degrees))
        is_mask = by_cvat and isinstance(box.get("segmentation"), dict)
        name, crowd = names[box["category_id"]], bool(box.get("iscrowd")) and not is_mask
        label = Label.of(corners, name, ignored=crowd or bool(box.get("ignore")), crowd=crowd)
        labels[box["image_id"]].append(label)
    for image in content["images"]:
        size = stated_size(image.get("width"), image.get("height"))
        name, frames = str(image["file_name"]), {0: labels[image["id"]]}
        yield Annotation(path, name, frames, size=size, hint=split)


COCO = Format(
    "coco", _claim, _read, "A listed image with no box is labelled empty; others are unlabelled."
)

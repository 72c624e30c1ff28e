"""Writing detections as they come. Each writer is a block that yields what takes a frame's."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, count, repeat
from pathlib import Path
from typing import Any

import cv2

from fbod.inference.events import Event, Linker
from fbod.inference.pipeline import Detections
from fbod.labels.formats.coco import OUR_MARK
from fbod.media.footage import Images
from fbod.media.sources import Source
from fbod.media.video import open_writer
from fbod.storage.atomic import atomic_write
from fbod.storage.outputs import output
from fbod.storage.spreadsheets import csv_rows
from strategies.errors import InputError

Take = Callable[[Detections], None]
COLUMNS = ("path", "frame", "x1", "y1", "x2", "y2", "score", "class")
EVENT_COLUMNS = (
    *("event", "path", "class", "start_frame", "end_frame", "start_seconds", "end_seconds"),
    *("sightings", "score", "best_frame", "thumbnail"),
)
GREEN = (80, 230, 60)


@contextmanager
def table(path: Path, live: bool) -> Iterator[Take]:
    with csv_rows(path, COLUMNS, live) as write:

        def take(found: Detections) -> None:
            boxes = found.boxes.astype(float).round(2).tolist()
            for box, score, name in zip(boxes, found.scores, found.classes, strict=True):
                write([found.path, found.frame, *box, round(float(score), 6), name])

        yield take


def image_name(source: Source, frame: int, root: Path | None) -> Path:
    """Name a video's frame so that its labels, read later, lead back to the video."""
    file = Path(source.file_of(frame))
    own = file.relative_to(root) if root and root in file.parents else Path(file.name)
    return own if isinstance(source, Images) else own.with_name(f"{own.stem}_{frame:06}.jpg")


@contextmanager
def coco(path: Path, names: list[str], root: Path | None) -> Iterator[Take]:
    """A whole COCO file with scores. The boxes wait on disk, so that memory stays flat."""
    image_ids, box_ids = count(1), count(1)
    categories = [{"id": n, "name": name, "supercategory": ""} for n, name in enumerate(names, 1)]
    start = {"info": {"description": OUR_MARK}, "licenses": [], "categories": categories}
    with (
        atomic_write(path) as draft,
        draft.open("w") as file,
        tempfile.TemporaryFile("w+", dir=path.parent) as boxes,
    ):

        def take(found: Detections) -> None:
            number, (width, height) = next(image_ids), found.source.size
            name = image_name(found.source, found.frame, root).as_posix()
            image = {"id": number, "file_name": name, "width": width, "height": height}
            file.write((",\n" if number > 1 else "\n") + json.dumps(image | {"frame": found.frame}))
            for result in _coco_boxes(found, number, names):
                box = {"id": next(box_ids), **result, "iscrowd": 0, "segmentation": []}
                boxes.write(("\n" if box["id"] == 1 else ",\n") + json.dumps(box))

        file.write(json.dumps(start)[:-1] + ', "images": [')
        yield take
        file.write('\n], "annotations": [')
        boxes.seek(0)
        shutil.copyfileobj(boxes, file)
        file.write("\n]}\n")


@contextmanager
def coco_results(path: Path, names: list[str]) -> Iterator[Take]:
    """The bare list that pycocotools' `loadRes` takes, with the ids of `coco`."""
    image_ids, separator = count(1), chain(["\n"], repeat(",\n"))
    with path.open("w") as file:

        def take(found: Detections) -> None:
            for box in _coco_boxes(found, next(image_ids), names):
                file.write(next(separator) + json.dumps(box))

        file.write("[")
        yield take
        file.write("\n]\n")


def _coco_boxes(found: Detections, image_id: int, names: list[str]) -> Iterator[dict[str, Any]]:
    for (x1, y1, x2, y2), score, kind in zip(
        found.boxes.tolist(), found.scores.tolist(), found.classes, strict=True
    ):
        yield {
            "image_id": image_id,
            "category_id": names.index(kind) + 1,
            "bbox": [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)],
            "area": round((x2 - x1) * (y2 - y1), 2),
            "score": round(score, 6),
        }


@contextmanager
def annotated_video(path: Path) -> Iterator[Take]:
    """Several sources follow one another, at the size and rate of the first."""
    writers: list[tuple[cv2.VideoWriter, tuple[int, int]]] = []
    with output(path) as draft, ExitStack() as opened:
        named = draft.with_name(draft.name + path.suffix)  # the ending chooses the container
        opened.callback(named.unlink, missing_ok=True)

        def take(found: Detections) -> None:
            if not writers:
                size = found.source.size
                writers.append((open_writer(named, found.source.rate, size), size))
                if not writers[0][0].isOpened():
                    raise InputError(f"{path}: cannot be written as a video. Use .mp4 or .avi.")
            image = found.image.copy()
            boxes = found.boxes.round().astype(int).tolist()
            for (x1, y1, x2, y2), score, name in zip(
                boxes, found.scores, found.classes, strict=True
            ):
                cv2.rectangle(image, (x1, y1), (x2, y2), GREEN, 1)
                cv2.putText(image, f"{name} {score:.2f}", (x1, max(10, y1 - 4)), 0, 0.4, GREEN)
            writer, size = writers[0]
            writer.write(image if size == found.source.size else cv2.resize(image, size))

        yield take
        writers[0][0].release()
        named.replace(draft)


@contextmanager
def events(folder: Path, live: bool) -> Iterator[Take]:
    linker, numbers = Linker(), count()
    with csv_rows(folder / "events.csv", EVENT_COLUMNS, live) as write:

        def record(event: Event) -> None:
            number, frames = next(numbers), (event.first, event.last)
            picture = f"event-{number:06}.jpg"
            (folder / picture).write_bytes(cv2.imencode(".jpg", event.thumbnail)[1].tobytes())
            seconds = round(event.start_seconds, 3), round(event.end_seconds, 3)
            best = event.sightings, round(event.score, 6), event.best_frame, picture
            write([number, str(event.source.path), event.kind, *frames, *seconds, *best])

        def take(found: Detections) -> None:
            for event in linker.add(found):
                record(event)

        yield take
        for event in linker.close():
            record(event)


@contextmanager
def frames_to_label(folder: Path, names: list[str], root: Path | None) -> Iterator[Take]:
    """The images, and their boxes as CVAT's `COCO 1.0` importer wants them."""
    with coco(folder / "annotations" / "instances_default.json", names, root) as suggest:

        def take(found: Detections) -> None:
            path = folder / "images" / "default" / image_name(found.source, found.frame, root)
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(found.source, Images):
                shutil.copyfile(found.path, path)
            else:
                jpeg = cv2.imencode(".jpg", found.image, [cv2.IMWRITE_JPEG_QUALITY, 97])[1]
                path.write_bytes(jpeg.tobytes())
            suggest(found)

        yield take

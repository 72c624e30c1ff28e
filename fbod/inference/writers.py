"""Writing detections as they come. Each writer is a block that yields what takes a frame's."""

import json
import shutil
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from fractions import Fraction
from itertools import chain, count, repeat
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fbod.inference.events import Event
from fbod.inference.following import Detections, Endings
from fbod.labels.formats.coco import OUR_MARK
from fbod.media.boxes import centres
from fbod.media.footage import Images
from fbod.media.live import Stream
from fbod.media.sources import Source
from fbod.storage.atomic import atomic_write
from fbod.storage.outputs import output
from fbod.storage.spreadsheets import csv_rows
from strategies.errors import InputError

Take = Callable[[Detections], None]
COLUMNS = ("path", "frame", "x1", "y1", "x2", "y2", "score", "class", "event")
EVENT_COLUMNS = (
    *("event", "path", "class", "start_frame", "end_frame", "start_seconds", "end_seconds"),
    *("sightings", "score", "best_frame", "thumbnail"),
    *("x1", "y1", "x2", "y2", "start_x", "start_y", "end_x", "end_y", "start_time"),
)
CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
GREEN = (80, 230, 60)


@contextmanager
def table(path: Path, live: bool) -> Iterator[Take]:
    with csv_rows(path, COLUMNS, live) as write:

        def take(found: Detections) -> None:
            boxes = found.boxes.astype(float).round(2).tolist()
            for box, score, track in zip(boxes, found.scores.tolist(), found.tracks, strict=True):
                write([found.path, found.frame, *box, round(score, 6), track.name, track.number])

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
    """H.264, which browsers play. Several sources follow one another, as the first is made."""
    import av

    if not (container := CONTAINERS.get(path.suffix.lower())):
        raise InputError(f"{path}: cannot be written as a video. Use .mp4 or .avi.")
    with output(path) as draft, draft.open("wb") as raw, av.open(raw, "w", container) as file:

        def take(found: Detections) -> None:
            if not file.streams:
                rate = Fraction(found.source.rate).limit_denominator(1001)
                made = file.add_stream("libx264", rate, {"preset": "ultrafast", "crf": "20"})
                made.cctx.width, made.cctx.height = (side + side % 2 for side in found.source.size)
            image = found.image.copy()
            boxes = found.boxes.round().astype(int).tolist()
            for (x1, y1, x2, y2), score, name in zip(
                boxes, found.scores, found.classes, strict=True
            ):
                cv2.rectangle(image, (x1, y1), (x2, y2), GREEN, 1)
                cv2.putText(image, f"{name} {score:.2f}", (x1, max(10, y1 - 4)), 0, 0.4, GREEN)
            file.mux(file.streams.video[0].encode(av.VideoFrame.from_ndarray(image, "bgr24")))

        yield take
        file.mux(file.streams.video[0].encode())


@contextmanager
def events(folder: Path, live: bool) -> Iterator[Take]:
    endings = Endings()
    with csv_rows(folder / "events.csv", EVENT_COLUMNS, live) as write:

        def record(event: Event) -> None:
            picture, frames = f"event-{event.number:06}.jpg", (event.first, event.last)
            (folder / picture).write_bytes(cv2.imencode(".jpg", event.thumbnail)[1].tobytes())
            seconds = round(event.start_seconds, 3), round(event.end_seconds, 3)
            best = event.sightings, round(event.score, 6), event.best_frame, picture
            places = [*event.best_box, *centres(event.first_box), *centres(event.box)]
            clock = datetime.fromtimestamp(event.clock).astimezone().isoformat(timespec="seconds")
            rest = *(round(float(each), 1) for each in places), clock if live else None
            what = event.number, str(event.source.path), event.name
            write([*what, *frames, *seconds, *best, *rest])

        def take(found: Detections) -> None:
            for event in endings.by(found):
                if event.number is not None:
                    record(event)

        yield take
        for event in endings.rest():
            if event.number is not None:
                record(event)


@contextmanager
def settling(takers: list[Take], seconds: float) -> Iterator[Take]:
    """Hold each frame back until its tracks have ended, or for `seconds`, and number the events."""
    queues, numbers = defaultdict[int, deque[Detections]](deque), count()

    def pass_on(found: Detections) -> None:
        for track in found.tracks:
            if track.number is None and track.counts:
                track.number = next(numbers)
        for each in takers:
            each(replace(found, classes=[track.name for track in found.tracks]))

    def take(found: Detections) -> None:
        # Cameras have a clock each. Files share a queue, which keeps them in order.
        held = queues[id(found.source) if isinstance(found.source, Stream) else 0]
        held.append(replace(found, image=np.empty(0)))
        for queue in queues.values():  # another camera may have ended
            while queue and (
                all(track.over for track in queue[0].tracks)
                or (queue is held and found.seconds - queue[0].seconds > seconds)
            ):
                pass_on(queue.popleft())

    yield take
    for found in chain(*queues.values()):
        pass_on(found)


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

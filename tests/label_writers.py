"""Writing one data set in each label format, as that format's tools do, from its specification."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import cv2
import numpy as np

from fbod.synthetic.scenes import Scene

NAMES = ["bird", "drone"]


@dataclass
class Reel:
    split: str
    name: str
    size: tuple[int, int]
    frames: list  # of lists of (x1, y1, x2, y2, name)

    def images(self):
        scene = Scene(self.size, 1, np.random.default_rng(list(self.name.encode())))
        return [scene.render(frame)[0] for frame in range(len(self.frames))]

    def write_video(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{self.name}.MP4"
        video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, self.size)
        for image in self.images():
            video.write(image)
        video.release()
        return path

    def write_images(self, folder, pattern="{name}_{frame:06}.jpg", first=0):
        """Return each image's path and boxes."""
        folder.mkdir(parents=True, exist_ok=True)
        numbers = range(first, first + len(self.frames))
        paths = [folder / pattern.format(name=self.name, frame=frame) for frame in numbers]
        for path, image in zip(paths, self.images(), strict=True):
            path.write_bytes(cv2.imencode(".jpg", image)[1].tobytes())
        return list(zip(paths, self.frames, strict=True))


def random_reels(seed):
    rng, reels = np.random.default_rng(seed), []
    for split, name in zip(
        ("train", "train", "val", "test"), ("mast 1", "héron", "sea & sky", "x.y"), strict=True
    ):
        size = tuple((2 * rng.integers(32, 64, 2)).tolist())

        def box(size=size):
            x, y = rng.integers(0, np.subtract(size, 20)).tolist()
            return x, y, x + int(rng.integers(1, 20)), y + int(rng.integers(1, 20))

        counts = [2, *rng.integers(0, 3, rng.integers(1, 6)), 0, 1]
        frames = [[(*box(), NAMES[n % 2]) for n in range(count)] for count in counts]
        reels.append(Reel(split, name, size, frames))
    return reels


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")


def voc_xml(size, boxes, extra=""):
    objects = "".join(
        f"<object><name>{name}</name>{extra}<bndbox><xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for x1, y1, x2, y2, name in boxes
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{sides}{objects}</annotation>"


def fbd_sv(root, reels):
    for reel in reels:
        reel.write_video(root / "videos" / reel.split)
        for frame, boxes in enumerate(reel.frames):
            path = root / "labels" / reel.split / f"{reel.name}_{frame:06}.xml"
            put(path, voc_xml(reel.size, boxes))


def imagenet_vid(root, reels):
    for reel in reels:
        folder = root / "VID/images" / reel.split / reel.name
        for path, boxes in reel.write_images(folder, "{frame:06}.JPEG"):
            text = voc_xml(reel.size, boxes, "<track_id>0</track_id>")
            put(root / "VID/labels" / reel.split / reel.name / f"{path.stem}.xml", text)


def voc(root, reels):
    lists = {}
    for reel in reels:
        for path, boxes in reel.write_images(root / "JPEGImages"):
            put(root / "Annotations" / f"{path.stem}.xml", voc_xml(reel.size, boxes))
            put(root / "SegmentationClass" / f"{path.stem}.png", "a mask")
            lists.setdefault(reel.split, []).append(path.stem)
    lists["trainval"] = lists["train"] + lists["val"]
    for split, stems in lists.items():
        put(root / "ImageSets/Main" / f"{split}.txt", "\r\n".join(stems))


def coco(root, reels):
    categories = [{"id": 7 + n, "name": name} for n, name in enumerate(NAMES)]
    for split in ("train", "val", "test"):
        images, annotations = [], []
        for reel in (reel for reel in reels if reel.split == split):
            for path, boxes in reel.write_images(root / f"{split}2017"):
                sides = dict(zip(("width", "height"), reel.size, strict=True))
                images.append({"id": len(images), "file_name": path.name, **sides})
                annotations += [
                    {
                        "image_id": len(images) - 1,
                        "category_id": 7 + NAMES.index(name),
                        "bbox": [x1, y1, x2 - x1, y2 - y1],
                    }
                    for x1, y1, x2, y2, name in boxes
                ]
        content = {"images": images, "annotations": annotations, "categories": categories}
        put(root / "annotations" / f"instances_{split}2017.json", content)


def yolo(root, reels):
    put(root / "data.yaml", f"train: ../train/images\nnames: {NAMES}\n")
    for reel in reels:
        (width, height), home = reel.size, root / reel.split.replace("val", "valid")
        for path, boxes in reel.write_images(home / "images"):
            lines = [
                f"{NAMES.index(name)} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} "
                f"{(x2 - x1) / width} {(y2 - y1) / height}"
                for x1, y1, x2, y2, name in boxes
            ]
            if lines:  # background has no file
                put(home / "labels" / f"{path.stem}.txt", "\n".join(lines))


def cvat_corners(box):
    return 'xtl="{}" ytl="{}" xbr="{}" ybr="{}"'.format(*box)


def cvat_video(root, reels):
    for reel in reels:
        video = reel.write_video(root / "footage")
        tracks = "".join(
            f'<track label="{box[4]}"><box frame="{frame}" outside="0" {cvat_corners(box)}/>'
            f'<box frame="{frame + 1}" outside="1" {cvat_corners(box)}/></track>'
            for frame, boxes in enumerate(reel.frames)
            for box in boxes
        )
        task = f"<start_frame>0</start_frame><stop_frame>{len(reel.frames) - 1}</stop_frame>"
        meta = f"<task>{task}<subset>{reel.split.title()}</subset></task>"
        meta += f"<source>{escape(video.name)}</source>"
        text = f"<annotations><meta>{meta}</meta>{tracks}</annotations>"
        put(root / f"task {reel.name}" / "annotations.xml", text)


def cvat_images(root, reels):
    images = [
        f'<image name={quoteattr(path.name)} subset="{reel.split}" width="{reel.size[0]}" '
        f'height="{reel.size[1]}">'
        + "".join(f'<box label="{box[4]}" {cvat_corners(box)}/>' for box in boxes)
        + "</image>"
        for reel in reels
        for path, boxes in reel.write_images(root / "images")
    ]
    put(root / "annotations.xml", f"<annotations>{''.join(reversed(images))}</annotations>")


def mot(root, reels):
    for number, reel in enumerate(reels):
        home, origin = root / reel.split / reel.name, number % 2
        reel.write_images(home / "img1", "{frame:06}.jpg", first=1)
        rows = [
            f"{frame},1,{x1 + origin},{y1 + origin},{x2 - x1},{y2 - y1},1,{NAMES.index(name) + 1},1"
            for frame, boxes in enumerate(reel.frames, start=1)
            for x1, y1, x2, y2, name in boxes
        ]
        put(home / "gt/gt.txt", "\n".join(rows))
        put(home / "gt/labels.txt", "\n".join(NAMES))
        if origin:
            put(home / "seqinfo.ini", "[Sequence]\nimDir=img1\n")


def labelme(root, reels):
    for reel in reels:
        for path, boxes in reel.write_images(root / reel.split):
            shapes = [  # drawn from right to left
                {"label": name, "points": [[x2, y1], [x1, y2]], "shape_type": "rectangle"}
                for x1, y1, x2, y2, name in boxes
            ]
            put(path.with_suffix(".json"), {"shapes": shapes, "imagePath": f"..\\{path.name}"})


def percentages(box, size):
    values = np.array([box[0], box[1], box[2] - box[0], box[3] - box[1]]) * 100 / (size * 2)
    return dict(zip(("x", "y", "width", "height"), values.tolist(), strict=True))


def label_studio(root, reels):
    tasks = [
        {
            "annotations": [
                {
                    "result": [
                        {"value": percentages(box, reel.size) | {"rectanglelabels": [box[4]]}}
                        for box in boxes
                    ]
                }
            ],
            "data": {"image": f"/data/upload/3/0a1b2c3d-{path.name.replace(' ', '%20')}"},
        }
        for reel in reels
        for path, boxes in reel.write_images(root / reel.split)
    ]
    put(root / "project-3.json", tasks)


def label_studio_video(root, reels):
    def track(reel, frame, box):
        key = percentages(box, reel.size) | {"frame": frame + 1, "enabled": False}
        value = {"framesCount": len(reel.frames), "sequence": [key], "labels": [box[4]]}
        return {"type": "videorectangle", "value": value}

    tasks = [
        {
            "annotations": [
                {
                    "result": [
                        track(reel, n, b) for n, boxes in enumerate(reel.frames) for b in boxes
                    ]
                }
            ],
            "data": {"video": f"/data/local-files/?d={reel.write_video(root / reel.split).name}"},
        }
        for reel in reels
    ]
    put(root / "project-4.json", tasks)


def spreadsheet(root, reels, first=0):
    rows = [
        [f"C:\\cameras\\{video.name}", frame, *box]
        for reel in reels
        for video in [reel.write_video(root / reel.split)]
        for frame, boxes in enumerate(reel.frames, start=first)
        for box in boxes or [[""] * 5]
    ]
    with Path(root, "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["video", "frame", "x1", "y1", "x2", "y2", "class"], *rows])


def spreadsheet_from_1(root, reels):
    spreadsheet(root, reels, first=1)


WRITERS = {
    fbd_sv: "fbd-sv",
    imagenet_vid: "imagenet-vid",
    voc: "voc",
    coco: "coco",
    yolo: "yolo",
    cvat_video: "cvat",
    cvat_images: "cvat",
    mot: "mot",
    labelme: "labelme",
    label_studio: "label-studio",
    label_studio_video: "label-studio",
    spreadsheet: "csv",
    spreadsheet_from_1: "csv",
}

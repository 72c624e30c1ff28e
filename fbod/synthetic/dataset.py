"""Generated footage of birds, written as real video and label files in the FBD-SV-2024 layout."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
from annotated_types import Ge, Interval, MultipleOf
from filelock import FileLock

from fbod.media.video import open_writer
from fbod.runtime.seeds import derive_seed
from fbod.storage.atomic import atomic_write, draft_folder, remove_drafts
from fbod.storage.cache import cache_folder
from fbod.storage.formats import is_whole, read_json, write_json
from fbod.storage.hashes import digest
from fbod.synthetic.scenes import Scene
from strategies import Share

GENERATOR_VERSION = 1  # part of the folder's name: raise it when the footage changes
Side = Annotated[int, Interval(ge=64, le=4096), MultipleOf(2)]
Clips = Annotated[int, Interval(ge=1, le=10_000)]


@dataclass(frozen=True)
class Synthetic:
    """The fields are the keys under `data.synthetic`."""

    train_clips: Clips = 40
    val_clips: Clips = 8
    test_clips: Clips = 12
    frames: Annotated[int, Interval(ge=1, le=10_000)] = 16
    size: tuple[Side, Side] = (192, 128)
    birds: Annotated[int, Interval(ge=1, le=500)] = 3  # the most in one clip
    wrong_labels: Share = 0.04  # of the training boxes, which are put where no bird is
    seed: Annotated[int, Ge(0)] = 0
    pan: Annotated[float, Interval(ge=0, le=100)] = 0.0  # pixels a frame
    infrared: bool = False

    def folder(self) -> Path:
        """Return where the footage lies in the cache, writing what is new or damaged."""
        path = cache_folder() / "synthetic" / digest(GENERATOR_VERSION, asdict(self))
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                remove_drafts(path.parent, path.name)
                with atomic_write(path) as draft:
                    self.write(draft)
            self._mend(path)
        return path

    def _mend(self, path: Path) -> None:
        record = path.with_suffix(".json")
        if not is_whole(record):
            files = [file for file in path.glob("*/*/*") if file.is_file()]
            sizes = {str(file.relative_to(path)): file.stat().st_size for file in files}
            write_json(record, {"sizes": sizes}, durable=False)
        if damaged := [
            name
            for name, size in read_json(record)["sizes"].items()
            if not (path / name).is_file() or (path / name).stat().st_size != size
        ]:
            with draft_folder(path) as fresh:
                self.write(fresh)
                for name in damaged:
                    (path / name).parent.mkdir(parents=True, exist_ok=True)
                    (fresh / name).replace(path / name)
            record.unlink()

    def write(self, root: Path) -> None:
        counts = {"train": self.train_clips, "val": self.val_clips, "test": self.test_clips}
        for split, count in counts.items():
            for kind in ("videos", "labels"):
                (root / kind / split).mkdir(parents=True)
            for number in range(count):
                self._write_clip(root, split, f"{split}_{number}")

    def _write_clip(self, root: Path, split: str, name: str) -> None:
        rng = np.random.default_rng(derive_seed(self.seed, name))
        birds = int(rng.integers((self.birds + 2) // 3, self.birds + 1))
        scene = Scene(self.size, birds, rng, self.pan, self.infrared)
        path = root / "videos" / split / f"{name}.mp4"
        video = open_writer(path, 25, self.size)
        for frame in range(self.frames):
            image, boxes = scene.render(frame)
            video.write(image)
            wrong = rng.random(len(boxes)) < (self.wrong_labels if split == "train" else 0)
            sides = boxes[:, 2:] - boxes[:, :2]
            elsewhere = rng.integers(0, self.size - sides + 1)
            boxes[wrong] = np.hstack([elsewhere, elsewhere + sides])[wrong]
            write_voc(
                root / "labels" / split / f"{name}_{frame:06}.xml", self.size, boxes, scene.grades
            )
        video.release()


def write_voc(path: Path, size: tuple[int, int], boxes: np.ndarray, grades: np.ndarray) -> None:
    def add(parent: Element, tag: str, **children: object) -> Element:
        element = SubElement(parent, tag)
        for key, value in children.items():
            SubElement(element, key).text = str(value)
        return element

    root = Element("annotation")
    add(root, "size", width=size[0], height=size[1], depth=3)
    for (x1, y1, x2, y2), grade in zip(boxes, grades, strict=True):
        bird = add(root, "object", name="bird", difficult=grade)
        add(bird, "bndbox", xmin=x1 + 1, ymin=y1 + 1, xmax=x2, ymax=y2)
    ElementTree(root).write(path)

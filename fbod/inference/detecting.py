"""Running a detector over footage as it is decoded."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from fbod.data.letterbox import Letterbox
from fbod.data.readers.annotation import Findings
from fbod.evaluation.detection import to_detections
from fbod.inference.live import Stream
from fbod.inference.sources import Source
from fbod.inference.stream import Moment, all_moments, in_batches
from fbod.inference.tiles import Tiling
from fbod.runner import Runner, collect
from fbod.threads import prefetched, side_by_side


@dataclass(frozen=True)
class Detections:
    """What was found in one frame, by falling score."""

    source: Source
    frame: int
    image: np.ndarray  # BGR
    boxes: np.ndarray  # (K, 4) corners in source pixels
    scores: np.ndarray
    classes: list[str]

    @property
    def path(self) -> str:
        return str(self.source.file_of(self.frame))


@dataclass(frozen=True)
class Detecting:
    runner: Runner
    size: tuple[int, int]
    names: list[str]
    confidence: float
    tiled: bool = False

    def in_sources(
        self, sources: Iterable[Source], findings: Findings
    ) -> Generator[Detections, None, None]:
        """Yield every frame's detections, in order. `findings` gets the damaged files."""
        sources = list(sources)

        def size_for(source: Source) -> tuple[int, int] | Letterbox:
            return _tiling(source.size, self.size).fit if self.tiled else self.size

        moments = all_moments(sources, size_for, self.runner.detector.sight, findings)
        with closing(prefetched(moments)) as decoded:
            yield from self.at(decoded, live=any(isinstance(s, Stream) for s in sources))

    def at(self, moments: Iterable[Moment], live: bool = False) -> Iterator[Detections]:
        size = 1 if live or self.tiled else self.runner.batch_size(self.size)
        batches = in_batches(moments, size)
        return side_by_side(lambda batch: self._in_batch(batch, size), batches, self.runner.device)

    def _in_batch(self, moments: list[Moment], size: int) -> list[Detections]:
        if self.tiled:
            tiling = _tiling(moments[0].source.size, self.size)
            tiles = tiling.cut(moments[0].window)
            size = min(len(tiles), self.runner.batch_size(self.size))
            parts = [
                self._candidates(tiles[n : n + size], size) for n in range(0, len(tiles), size)
            ]
            candidates = tiling.joined(torch.cat(parts))
        else:
            candidates = self._candidates([moment.window for moment in moments], size)
        numbers, nms_iou = np.arange(len(moments)), self.runner.detector.nms_iou
        records = to_detections(candidates, numbers, nms_iou, self.confidence)
        found = []
        for number, moment in enumerate(moments):
            own = records[records["window"] == number]
            boxes = moment.fit.to_source(own["corners"]).clip(0, moment.fit.source * 2)
            names = [self.names[kind] for kind in own["class"]]
            found.append(
                Detections(moment.source, moment.frame, moment.image, boxes, own["score"], names)
            )
        return found

    def _candidates(self, windows: list[list[np.ndarray]], size: int) -> Tensor:
        """On a GPU a short batch is filled up, so that one graph serves all."""
        filling = windows[-1:] * (size - len(windows)) * (self.runner.device.type == "cuda")
        batch = torch.as_tensor(np.array(windows + filling)).to(self.runner.device)
        return collect([self.runner], [self.runner.candidates(batch)])[0, : len(windows)]


_tiling = cache(Tiling.of)

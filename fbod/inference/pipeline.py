"""Running a detector over footage as it is decoded."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from fbod.diagnostics import Diagnostics
from fbod.inference.nms import to_detections
from fbod.inference.runner import Runner, collect
from fbod.inference.tiles import Tiling
from fbod.inference.windows import FrameWindow, all_windows, in_batches
from fbod.media.letterbox import Letterbox
from fbod.media.live import Stream
from fbod.media.sources import Source
from fbod.runtime.threads import parallel_map, prefetched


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
class DetectionPipeline:
    runner: Runner
    size: tuple[int, int]
    names: list[str]
    confidence: float
    tiled: bool = False

    def in_sources(
        self, sources: Iterable[Source], diagnostics: Diagnostics
    ) -> Generator[Detections, None, None]:
        """Yield every frame's detections, in order. `diagnostics` gets the damaged files."""
        sources = list(sources)

        def size_for(source: Source) -> tuple[int, int] | Letterbox:
            return _tiling(source.size, self.size).fit if self.tiled else self.size

        windows = all_windows(sources, size_for, self.runner.detector.context, diagnostics)
        with closing(prefetched(windows)) as decoded:
            yield from self.at(decoded, live=any(isinstance(s, Stream) for s in sources))

    def at(self, windows: Iterable[FrameWindow], live: bool = False) -> Iterator[Detections]:
        size = 1 if live or self.tiled else self.runner.batch_size(self.size)
        batches = in_batches(windows, size)
        return parallel_map(lambda batch: self._in_batch(batch, size), batches, self.runner.device)

    def _in_batch(self, windows: list[FrameWindow], size: int) -> list[Detections]:
        if self.tiled:
            tiling = _tiling(windows[0].source.size, self.size)
            tiles = tiling.cut(windows[0].planes)
            size = min(len(tiles), self.runner.batch_size(self.size))
            parts = [
                self._candidates(tiles[n : n + size], size) for n in range(0, len(tiles), size)
            ]
            candidates = tiling.joined(torch.cat(parts))
        else:
            candidates = self._candidates([window.planes for window in windows], size)
        numbers, nms_iou = np.arange(len(windows)), self.runner.detector.nms_iou
        records = to_detections(candidates, numbers, nms_iou, self.confidence)
        found = []
        for number, window in enumerate(windows):
            own = records[records["window"] == number]
            boxes = window.fit.to_source(own["corners"]).clip(0, window.fit.source * 2)
            names = [self.names[kind] for kind in own["class"]]
            found.append(
                Detections(window.source, window.frame, window.image, boxes, own["score"], names)
            )
        return found

    def _candidates(self, windows: list[list[np.ndarray]], size: int) -> Tensor:
        """On a GPU a short batch is filled up, so that one graph serves all."""
        on_gpu = self.runner.device.type == "cuda"
        filling = windows[-1:] * (size - len(windows)) if on_gpu else []
        batch = torch.as_tensor(np.array(windows + filling)).to(self.runner.device)
        return collect([self.runner], [self.runner.candidates(batch)])[0, : len(windows)]


_tiling = cache(Tiling.of)

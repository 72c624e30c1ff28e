"""Running a detector over footage as it is decoded."""

import logging
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch

from fbod.diagnostics import Diagnostics
from fbod.inference.following import Detections, Found, followed
from fbod.inference.mask import Mask
from fbod.inference.nms import by_score, to_detections
from fbod.inference.runner import Runner, collect
from fbod.inference.skimming import skimmed, stretches
from fbod.inference.tiles import Tiling
from fbod.inference.windows import FrameWindow, all_windows, in_batches
from fbod.media.letterbox import Letterbox
from fbod.media.live import Stream
from fbod.media.sources import Source
from fbod.runtime.threads import parallel_map, prefetched, side_by_side
from strategies.errors import InputError

MUCH_LARGER = 1.75  # than in training, after which objects may have shrunk away
LARGER = (
    "Frames of %d×%d are much larger than those trained on, so they are searched in tiles as well. "
    "If they show the same view, --no-tile is faster."
)


@dataclass(frozen=True)
class DetectionPipeline:
    runner: Runner
    size: tuple[int, int]
    names: list[str]
    confidence: float
    tiled: bool | None = False  # None: as well as whole, where frames are larger than in training
    trained_scale: float | None = None
    mask: Mask | None = None
    skims: bool = False

    def in_sources(
        self, sources: Iterable[Source], diagnostics: Diagnostics
    ) -> Generator[Detections, None, None]:
        """Yield each frame's detections: files in turn, and live streams side by side.

        `diagnostics` gets the damaged files.
        """
        sources, mentioned, faults = list(sources), set(), list[InputError]()
        if self.mask:
            for source in sources:
                self.mask.require_fit(source)

        def size_for(source: Source) -> tuple[int, int] | Letterbox:
            tiling = self._tiling(source.size)
            if tiling and not self.tiled and source.size not in mentioned:
                mentioned.add(source.size)
                logging.getLogger("fbod").warning(LARGER, *source.size)
            return tiling.fit if tiling else self.size

        def windows(own: list[Source]) -> Iterator[FrameWindow]:
            try:
                yield from all_windows(own, size_for, self.runner.detector.context, diagnostics)
            except InputError as fault:  # it waits until the frames before it are through
                faults.append(fault)
            if len(own) < len(sources):
                logging.getLogger("fbod").warning("%s has ended.", own[0].path)

        def in_turn(own: list[Source]) -> Iterator[Detections]:
            with closing(prefetched(windows(own))) as decoded:
                yield from self.at(decoded, live)

        live = any(isinstance(source, Stream) for source in sources)
        if live and sources[1:]:
            yield from side_by_side([in_turn([source]) for source in sources])
        else:
            yield from in_turn(sources)
        if faults:
            raise faults[0]

    def at(self, windows: Iterable[FrameWindow], live: bool = False) -> Iterator[Detections]:
        device = self.runner.device
        if self.skims:
            found = parallel_map(self._in_stretch, stretches(windows), device)
        else:
            size = 1 if live or self.tiled else self.runner.batch_size(self.size)
            found = parallel_map(
                partial(self._in_batch, size=size), in_batches(windows, size), device
            )
        return followed(found, self.runner, self.names)

    def _in_stretch(self, windows: list[FrameWindow]) -> list[Found]:
        found = skimmed(
            windows,
            lambda window: self._search([window], 1)[0],
            lambda crops: self.runner.candidates(torch.as_tensor(crops)).numpy(),
            self.confidence,
        )
        return list(map(self._reported, windows, found))

    def _in_batch(self, windows: list[FrameWindow], size: int) -> list[Found]:
        return list(map(self._reported, windows, self._search(windows, size)))

    def _search(self, windows: list[FrameWindow], size: int) -> list[np.ndarray]:
        """Return each window's candidates, in its whole frame."""
        tiling = self._tiling(windows[0].source.size)
        if tiling and windows[0].fit == tiling.fit:
            return [self._in_tiles(window, tiling) for window in windows]
        return list(self._candidates([window.planes for window in windows], size))

    def _reported(self, window: FrameWindow, candidates: np.ndarray) -> Found:
        batch, nms_iou = torch.as_tensor(candidates[None]), self.runner.detector.nms_iou
        own = to_detections(batch, np.zeros(1, int), nms_iou, self.confidence)
        own["corners"] = window.fit.to_source(own["corners"]).clip(0, window.fit.source * 2)
        if self.mask:
            own = own[self.mask.lets_through(own["corners"], window.fit.source)]
        return window, own

    def _tiling(self, source: tuple[int, int]) -> Tiling | None:
        if self.tiled:
            return _tiling(source, self.size, 1.0)
        zoom = min(1.0, self.trained_scale or 0.0) if self.tiled is None else 0.0
        is_larger = zoom >= MUCH_LARGER * Letterbox(source, self.size).scale
        return _tiling(source, self.size, zoom) if is_larger else None

    def _in_tiles(self, window: FrameWindow, tiling: Tiling) -> np.ndarray:
        tiles = tiling.cut(window.planes)
        size = min(len(tiles), self.runner.batch_size(self.size))
        parts = [self._candidates(tiles[n : n + size], size) for n in range(0, len(tiles), size)]
        found = [tiling.joined(np.concatenate(parts))]
        if not self.tiled:  # more pixels may mean a wider view, or larger objects
            fit = Letterbox(tiling.fit.target, self.size)
            images = (np.ascontiguousarray(rgb[::-1].transpose(1, 2, 0)) for rgb in window.planes)
            found.extend(self._candidates([list(map(fit.planes, images))], 1))
            found[1][:, :4] = fit.to_source(found[1][:, :4])
        return by_score(np.concatenate(found))

    def _candidates(self, windows: list[list[np.ndarray]], size: int) -> np.ndarray:
        """On a GPU a short batch is filled up, so that one graph serves all."""
        on_gpu = self.runner.device.type == "cuda"
        filling = windows[-1:] * (size - len(windows)) if on_gpu else []
        batch = torch.as_tensor(np.array(windows + filling))
        with _one_camera_at_a_time if on_gpu else nullcontext():
            found = collect([self.runner], [self.runner.candidates(batch.to(self.runner.device))])
        return found[0, : len(windows)].numpy()


_one_camera_at_a_time = threading.Lock()  # a graph has one place for its input
_tiling = cache(Tiling.of)

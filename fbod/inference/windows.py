"""From footage to the windows that a detector sees, decoding and scaling each frame once."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor

from fbod.diagnostics import Diagnostics
from fbod.media.context import TemporalContext
from fbod.media.footage import is_still
from fbod.media.frames import Frame
from fbod.media.letterbox import Letterbox
from fbod.media.live import Stream
from fbod.media.sources import Source
from fbod.runtime.threads import prefetched
from strategies.errors import InputError

LARGE = 10**6  # pixels


@dataclass(frozen=True)
class FrameWindow:
    source: Source
    frame: int
    seconds: float
    image: np.ndarray  # BGR, as decoded
    fit: Letterbox
    planes: list[np.ndarray]  # of (3, height, width) frames, which neighbouring windows share


def windows_of(
    source: Source,
    size: tuple[int, int] | Letterbox,
    context: TemporalContext,
    wanted: Sequence[int] | None = None,
    change: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Iterator[FrameWindow]:
    """Yield every frame's window, or those of the rising `wanted`. `change` alters each image."""
    fit = size if isinstance(size, Letterbox) else Letterbox(source.size, size)
    offsets, chosen = range(-context.reach, context.reach + 1), set(wanted or ())
    own_edges = context.repeat_edges or (not isinstance(source, Stream) and is_still(source))
    black = None if own_edges else fit.planes(np.zeros((*source.size[::-1], 3), np.uint8))
    planes: dict[int, np.ndarray] = {}
    waiting: deque[Frame] = deque()

    def ripe(until: float) -> Iterator[FrameWindow]:
        while waiting and waiting[0].number + context.reach <= until:
            frame, seconds, image = waiting.popleft()
            fill = planes[frame] if black is None else black
            yield FrameWindow(
                source, frame, seconds, image, fit, [planes.get(frame + o, fill) for o in offsets]
            )

    try:
        for frame, seconds, image in _decoded(source, wanted, offsets):
            if image.shape[1::-1] != source.size:
                raise InputError(f"{source.path}: its size changes at frame {frame}.")
            image = change(image) if change else image
            planes[frame] = fit.planes(image)
            if wanted is None or frame in chosen:
                waiting.append(Frame(frame, seconds, image))
            yield from ripe(frame)
            planes = {n: kept for n, kept in planes.items() if n > frame - 2 * context.reach}
    except InputError:
        yield from ripe(np.inf)
        raise
    yield from ripe(np.inf)


def all_windows(
    sources: Iterable[Source],
    size_for: Callable[[Source], tuple[int, int] | Letterbox],
    context: TemporalContext,
    diagnostics: Diagnostics,
) -> Iterator[FrameWindow]:
    """`diagnostics` gets the damaged files."""
    for source in sources:
        with diagnostics.catching_faults():
            windows = windows_of(source, size_for(source), context)
            yield from source.keeping_up(windows) if isinstance(source, Stream) else windows


def _decoded(source: Source, wanted: Sequence[int] | None, offsets: range) -> Iterator[Frame]:
    if isinstance(source, Stream):
        return source.play()
    if wanted is None:  # a large frame takes as long to scale as to decode, so each gets a thread
        return prefetched(source.play()) if math.prod(source.size) > LARGE else source.play()
    needed = sorted(filter(source.has, {frame + offset for frame in wanted for offset in offsets}))
    return map(Frame, needed, map(source.seconds, needed), source.read(needed))


def in_batches(windows: Iterable[FrameWindow], size: int) -> Iterator[list[FrameWindow]]:
    for _, alike in groupby(windows, key=lambda window: (window.fit.target, window.fit.zoom)):
        while batch := list(islice(alike, size)):
            yield batch


def stacked(windows: Sequence[FrameWindow], device: torch.device) -> Tensor:
    """Return their (B, frames, 3, H, W) windows."""
    return torch.as_tensor(np.array([window.planes for window in windows])).to(device)

"""From footage to the windows that a detector sees, decoding and scaling each frame once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor

from fbod.data.footage import Frames
from fbod.data.frameset import Sight
from fbod.data.letterbox import Letterbox
from fbod.data.readers.annotation import Findings
from fbod.errors import InputError
from fbod.inference.live import Stream
from fbod.inference.sources import Source


@dataclass(frozen=True)
class Moment:
    source: Source
    frame: int
    image: np.ndarray  # BGR, as decoded
    fit: Letterbox
    window: list[np.ndarray]  # of (3, height, width) frames, which neighbouring moments share

    @property
    def seconds(self) -> float:
        return self.frame / self.source.rate


def moments_of(
    source: Source,
    size: tuple[int, int] | Letterbox,
    sight: Sight,
    wanted: Sequence[int] | None = None,
    change: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Iterator[Moment]:
    """Yield every frame's moment, or those of the rising `wanted`. `change` alters each image."""
    fit = size if isinstance(size, Letterbox) else Letterbox(source.size, size)
    offsets, chosen = range(-sight.reach, sight.reach + 1), set(wanted or ())
    own_edges = sight.repeat_edges or (not isinstance(source, Stream) and len(source) == 1)
    black = None if own_edges else fit.planes(np.zeros((*source.size[::-1], 3), np.uint8))
    planes: dict[int, np.ndarray] = {}
    waiting: deque[tuple[int, np.ndarray]] = deque()

    def ripe(until: float) -> Iterator[Moment]:
        while waiting and waiting[0][0] + sight.reach <= until:
            frame, image = waiting.popleft()
            fill = planes[frame] if black is None else black
            yield Moment(source, frame, image, fit, [planes.get(frame + o, fill) for o in offsets])

    try:
        for frame, image in _decoded(source, wanted, offsets):
            if image.shape[1::-1] != source.size:
                raise InputError(f"{source.path}: its size changes at frame {frame}.")
            image = change(image) if change else image
            planes[frame] = fit.planes(image)
            if wanted is None or frame in chosen:
                waiting.append((frame, image))
            yield from ripe(frame)
            planes = {n: kept for n, kept in planes.items() if n > frame - 2 * sight.reach}
    except InputError:
        yield from ripe(np.inf)
        raise
    yield from ripe(np.inf)


def all_moments(
    sources: Iterable[Source],
    size_for: Callable[[Source], tuple[int, int] | Letterbox],
    sight: Sight,
    findings: Findings,
) -> Iterator[Moment]:
    """`findings` gets the damaged files: in an audit, one of them does not cost the rest."""
    for source in sources:
        with findings.noting_faults():
            yield from moments_of(source, size_for(source), sight)


def _decoded(source: Source, wanted: Sequence[int] | None, offsets: range) -> Frames:
    if wanted is None or isinstance(source, Stream):
        return source.play()
    needed = sorted(filter(source.has, {frame + offset for frame in wanted for offset in offsets}))
    return zip(needed, source.read(needed), strict=True)


def in_batches(moments: Iterable[Moment], size: int) -> Iterator[list[Moment]]:
    for _, alike in groupby(moments, key=lambda moment: moment.fit.target):
        while batch := list(islice(alike, size)):
            yield batch


def stacked(moments: Sequence[Moment], device: torch.device) -> Tensor:
    """Return their (B, frames, 3, H, W) windows."""
    return torch.as_tensor(np.array([moment.window for moment in moments])).to(device)

"""Choosing the frames most worth labelling. Memory holds four numbers a frame, and no pixels."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch

from fbod.active.blur import BlurFilter, sharpness
from fbod.active.uncertainty import Uncertainty
from fbod.diagnostics import Diagnostics
from fbod.inference.windows import FrameWindow, windows_of
from fbod.labels.labelled_frames import LabelledFrames
from fbod.media.footage import Footage
from fbod.media.video import Video
from fbod.runtime.threads import prefetched
from fbod.storage.hashes import file_key
from fbod.trained.model import TrainedModel
from strategies import Pool
from strategies.errors import InputError
from strategies.pool import GAP_SECONDS

SMALLEST_GAP = GAP_SECONDS / 4  # closer frames are near-duplicates: better fewer than those


class Choice(NamedTuple):
    footage: Footage
    frame: int
    uncertainty: float


@dataclass
class Selection:
    measure: str
    choices: list[Choice] = field(default_factory=list)
    scored: int = 0
    gap: float = GAP_SECONDS  # between any two frames of one clip that are chosen or labelled
    tied: bool = False


def select(
    model: TrainedModel,
    pool: Sequence[Footage],
    count: int,
    labelled: LabelledFrames,
    diagnostics: Diagnostics,
    blur: BlurFilter | None = None,
    step: int = 1,
) -> Selection:
    """Score every `step`-th frame of `pool` that is not `labelled`, and take the best `count`."""
    uncertainty = Uncertainty(model)
    selection, fences, rows = Selection(uncertainty.measure), array("d"), array("d")
    numbers = {id(footage): number for number, footage in enumerate(pool)}

    def sharp(footage: Footage, frames: Sequence[int]) -> Sequence[int]:
        """A filter by uncertainty takes a pass of its own, as it looks at another size."""
        if not blur or blur.measure != "uncertainty":
            return frames
        blurred: set[int] = set()
        with suppress(InputError):  # the scoring pass names the damage
            blurred.update(compress(frames, blur.flags(uncertainty, footage, frames)))
        diagnostics.left_out["blurred frames"] += len(blurred)
        return [frame for frame in frames if frame not in blurred]

    seen: set[str] = set()
    planned: list[tuple[Footage, Sequence[int]]] = []
    for number, footage in enumerate(pool):
        if (key := file_key(footage.files[0])) in seen:
            diagnostics.left_out["copies of another file"] += 1
            continue
        seen.add(key)
        known = labelled.frames_of(footage)
        diagnostics.left_out["frames that have labels"] += len(known)
        for frame in known:
            fences.extend((number, footage.seconds(frame)))
        wanted = array("i", (frame for frame in footage.numbers[::step] if frame not in known))
        planned.append((footage, sharp(footage, wanted)))

    def candidates() -> Iterator[FrameWindow]:
        for footage, wanted in planned:
            with diagnostics.catching_faults():
                yield from windows_of(footage, model.size, model.context, wanted)
                if isinstance(footage, Video):
                    footage.require_whole([len(footage)])

    for window, value in uncertainty.of(prefetched(candidates())):
        if blur and blur.measure == "laplacian" and blur.rejects(value, sharpness(window.image)):
            diagnostics.left_out["blurred frames"] += 1
        else:
            rows.extend((numbers[id(window.source)], window.frame, window.seconds, value))

    table = torch.as_tensor(np.asarray(rows).reshape(-1, 4))
    if not len(table):
        return selection
    values = table[:, 3]
    frames = Pool(values, table[:, [0, 2]], torch.as_tensor(np.asarray(fences)).view(-1, 2), count)
    while not frames.full:
        number, frame, _, value = table[frames.take_best(values)].tolist()
        if frames.gap < SMALLEST_GAP:
            break
        selection.gap = frames.gap
        selection.choices.append(Choice(pool[int(number)], int(frame), value))
    selection.choices.sort(key=lambda choice: -choice.uncertainty)
    selection.scored, selection.tied = len(table), len(table) > 1 and bool(values.std() == 0)
    return selection

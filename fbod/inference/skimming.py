"""Searching five frames a second whole, and the others only around what those show.

Whatever stays long enough to be an event is then in a frame that is searched whole.
"""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fbod.inference.nms import by_score
from fbod.inference.tiles import Tiling
from fbod.inference.windows import FrameWindow
from fbod.media.boxes import centres, sizes
from fbod.media.footage import Images

STRETCH_SECONDS = 0.2
FAINTER = 10  # the odds of what is followed, against those of what is reported
LEAST_CROP = 80
LEAST_PIXELS = 320 * 256  # smaller frames are quicker whole, in batches
GRID = 16  # the network's coarsest cells
WORTH = 0.5  # of a frame's pixels, beyond which crops save nothing

# Both give candidates in input pixels: (any, 7) of a window, and (crops, K, 7) of crops.
SearchWhole = Callable[[FrameWindow], np.ndarray]
SearchCrops = Callable[[np.ndarray], np.ndarray]


def stretches(windows: Iterable[FrameWindow]) -> Iterator[list[FrameWindow]]:
    stretch: list[FrameWindow] = []
    for window in windows:
        if stretch and not (
            window.source is stretch[0].source
            and not isinstance(window.source, Images)  # they may be seconds apart
            and window.seconds - stretch[0].seconds < STRETCH_SECONDS - 1e-3
        ):
            yield stretch
            stretch = []
        stretch.append(window)
    if stretch:
        yield stretch


def skimmed(
    stretch: list[FrameWindow], whole: SearchWhole, crops: SearchCrops, confidence: float
) -> list[np.ndarray]:
    """Return each window's candidates, working outwards from the middle one."""
    faint = confidence / (confidence + FAINTER * (1 - confidence))

    def clear(candidates: np.ndarray) -> np.ndarray:
        return by_score(candidates[candidates[:, 4] > faint])

    middle = len(stretch) // 2
    found = {middle: clear(whole(stretch[middle]))}
    leads = {middle: found[middle]}
    for step in range(1, middle + 1):
        earlier = {middle - step: middle - step + 1, middle + step: middle + step - 1}
        earlier.pop(len(stretch), None)
        side = _crop_side(np.concatenate([leads[before] for before in earlier.values()]))
        tilings = {}
        for number, before in earlier.items():
            fit = stretch[number].fit
            tiling = Tiling.around(centres(leads[before][:, :4]), side, fit)
            if side > min(fit.target) or len(tiling.tiles) * side**2 > WORTH * math.prod(
                fit.target
            ):
                found[number] = leads[number] = clear(whole(stretch[number]))
            else:
                tilings[number] = tiling
        cut = [crop for n, tiling in tilings.items() for crop in tiling.cut(stretch[n].planes)]
        results = crops(np.array(cut)) if cut else np.empty((0, 0, 7), np.float32)
        for number, tiling in tilings.items():
            own, results = np.split(results, [len(tiling.tiles)])
            found[number] = clear(tiling.joined(own))
            lost = _lost(leads[earlier[number]], found[number])
            if (lost[:, 4] > confidence).any():  # it may be too fast for a crop
                found[number] = leads[number] = clear(whole(stretch[number]))
            else:  # what is faint and flickers off is looked for where it was
                leads[number] = np.concatenate([found[number], lost])
    return [found[number] for number in range(len(stretch))]


def _crop_side(leads: np.ndarray) -> int:
    return max(LEAST_CROP, GRID * math.ceil(2 * sizes(leads[:, :4]).max(initial=0) / GRID))


def _lost(leads: np.ndarray, found: np.ndarray) -> np.ndarray:
    apart = np.abs(centres(leads[:, :4])[:, None] - centres(found[:, :4])).max(-1)
    return leads[~(apart < LEAST_CROP / 3).any(1)]

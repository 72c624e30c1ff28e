"""Searching five frames a second whole, and the others only around what those show.

Whatever stays long enough to be an event is then in a frame that is searched whole.
"""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fbod.inference.windows import FrameWindow
from fbod.media.boxes import centres, sizes
from fbod.media.footage import Images

STRETCH_SECONDS = 0.2
FAINTER = 10  # the odds of what is followed, against those of what is reported
LEAST_CROP = 80
LEAST_PIXELS = 320 * 256  # smaller frames are quicker whole, in batches
GRID = 16  # crops lie on the network's coarsest cells, so they see what a whole frame would
EDGE = 12  # of a crop, in which it knows too little of the surroundings
WORTH = 0.5  # of a frame's pixels, beyond which crops save nothing

# Both give (any, 7) candidates in input pixels: of a window, or of each of some crops.
SearchWhole = Callable[[FrameWindow], np.ndarray]
SearchCrops = Callable[[np.ndarray], np.ndarray]


def stretches(windows: Iterable[FrameWindow], side_by_side: bool) -> Iterator[list[FrameWindow]]:
    """Sources follow one another, unless they run `side_by_side`."""
    begun: dict[int, list[FrameWindow]] = {}
    for window in windows:
        stretch = begun.setdefault(id(window.source) if side_by_side else 0, [])
        if stretch and not (
            window.source is stretch[0].source
            and not isinstance(window.source, Images)  # they may be seconds apart
            and window.seconds - stretch[0].seconds < STRETCH_SECONDS - 1e-3
        ):
            yield stretch.copy()
            stretch.clear()
        stretch.append(window)
    yield from begun.values()


def skimmed(
    stretch: list[FrameWindow], whole: SearchWhole, crops: SearchCrops, confidence: float
) -> list[np.ndarray]:
    """Return each window's candidates, working outwards from the middle one."""
    faint = confidence / (confidence + FAINTER * (1 - confidence))

    def clear(candidates: np.ndarray) -> np.ndarray:
        return candidates[candidates[:, 4] > faint]

    middle = len(stretch) // 2
    found = {middle: clear(whole(stretch[middle]))}
    leads = {middle: found[middle]}
    for step in range(1, middle + 1):
        earlier = {middle - step: middle - step + 1, middle + step: middle + step - 1}
        earlier.pop(len(stretch), None)
        side = _crop_side(np.concatenate([leads[before] for before in earlier.values()]))
        origins = {}
        for number, before in earlier.items():
            size = stretch[number].fit.target
            own = _origins(centres(leads[before][:, :4]), side, size)
            if side > min(size) or len(own) * side**2 > WORTH * math.prod(size):
                found[number] = leads[number] = clear(whole(stretch[number]))
            else:
                origins[number] = own
        cut = [
            [plane[:, y : y + side, x : x + side] for plane in stretch[number].planes]
            for number, own in origins.items()
            for x, y in own
        ]
        results = iter(crops(np.array(cut)) if cut else ())
        for number, own in origins.items():
            size = stretch[number].fit.target
            parts = [_in_frame(clear(next(results)), origin, side, size) for origin in own]
            joined = np.concatenate([np.empty((0, 7), np.float32), *parts])
            found[number] = joined[np.argsort(-joined[:, 4], kind="stable")]
            lost = _lost(leads[earlier[number]], joined)
            if (lost[:, 4] > confidence).any():  # it may be too fast for a crop
                found[number] = leads[number] = clear(whole(stretch[number]))
            else:  # what is faint and flickers off is looked for where it was
                leads[number] = np.concatenate([found[number], lost])
    return [found[number] for number in range(len(stretch))]


def _crop_side(leads: np.ndarray) -> int:
    return max(LEAST_CROP, GRID * math.ceil(2 * sizes(leads[:, :4]).max(initial=0) / GRID))


def _origins(points: np.ndarray, side: int, size: tuple[int, int]) -> list[tuple[int, int]]:
    """Return where crops start that cover `points`. Those close together share one."""
    origins: list[tuple[int, int]] = []
    middles: list[tuple[float, float]] = []
    for x, y in points.tolist():
        if not any(max(abs(x - a), abs(y - b)) < side / 6 for a, b in middles):
            left, top = (
                min(max(0, round((at - side / 2) / GRID) * GRID), room - side)
                for at, room in zip((x, y), size, strict=True)
            )
            middles.append((x, y))
            origins.append((left, top))
    return list(dict.fromkeys(origins))


def _in_frame(
    candidates: np.ndarray, origin: tuple[int, int], side: int, size: tuple[int, int]
) -> np.ndarray:
    start = np.array(origin)
    candidates[:, :4] += np.tile(start, 2)
    low = np.where(start > 0, start + EDGE, -np.inf)
    high = np.where(start + side < size, start + side - EDGE, np.inf)
    points = centres(candidates[:, :4])
    return candidates[((points > low) & (points < high)).all(1)]


def _lost(leads: np.ndarray, found: np.ndarray) -> np.ndarray:
    apart = np.abs(centres(leads[:, :4])[:, None] - centres(found[:, :4])).max(-1)
    return leads[~(apart < LEAST_CROP / 3).any(1)]

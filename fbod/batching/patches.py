"""Planning which pixels of a clip to keep: whole frames, or patches for training on crops."""

from collections import defaultdict
from typing import NamedTuple

import cv2
import numpy as np

from fbod.labels.clip import Clip
from fbod.media.context import WINDOW
from fbod.media.footage import is_still

BLACK = 2**31 - 1  # the number of the frames beyond a clip's ends
MARGIN = 48  # that a patch is wider than a crop: room for it to shift, and for its object to move
WINDOWS_PER_SITE = 8
FEW_SITES, SITES_PER_WINDOW = 32, 4  # a clip with few labelled frames still shows all its scene
CLUTTER_GRID = (24, 24)


class Plan(NamedTuple):
    """A spot is a window, or with patches a box or a site of background, in its five frames."""

    patches: np.ndarray  # (n, 3) frame, x and y, by frame. An x of -1 - k awaits site k's place.
    rows: np.ndarray  # (spots, 5) in `patches`
    inside: np.ndarray  # (spots, 5) whether the clip has that frame


def plan_whole_frames(clip: Clip) -> Plan:
    numbers, inside = _frames_of(clip, clip.frames)
    frames, rows = np.unique(numbers, return_inverse=True)
    return Plan(np.column_stack([frames, np.zeros((len(frames), 2), int)]), rows, inside)


def patch_size(crop: int, size: tuple[int, int]) -> tuple[int, int]:
    return min(crop + MARGIN, size[0]), min(crop + MARGIN, size[1])


def scoring_origins(points: np.ndarray, crop: int, size: tuple[int, int]) -> np.ndarray:
    """Return where crops start that are centred on `points`, on the whole frame's grid of cells."""
    return (np.round((points - crop / 2) / 16) * 16).clip(0, np.subtract(size, crop).clip(min=0))


def sites_of(clip: Clip) -> np.ndarray:
    """Return the windows that lend a patch of background. The first always does."""
    windows = len(clip.frames)
    count = max(-(-windows // WINDOWS_PER_SITE), min(FEW_SITES, SITES_PER_WINDOW * windows))
    return np.arange(count) * windows // max(1, count)


def plan_patches(
    clip: Clip, frames: np.ndarray, points: np.ndarray, crop: int, size: tuple[int, int]
) -> Plan:
    """Cover a crop around each of `points` in its frame's window, and then the clip's sites.

    The windows along a track share their patches, unless the object is fast.
    """
    patch = np.array(patch_size(crop, size))
    centred = np.round(points - patch / 2).clip(0, size - patch).astype(int).tolist()
    needed = scoring_origins(points, crop, size).astype(int).tolist()
    numbers, inside = _frames_of(clip, np.concatenate([frames, clip.frames[sites_of(clip)]]))
    by_frame: dict[int, list[tuple[int, int]]] = defaultdict(list)
    chosen = np.zeros((*numbers.shape, 3), int)
    chosen[..., 0] = numbers
    for column in np.abs(WINDOW).argsort(
        kind="stable"
    ):  # a patch is centred on its own frame's box
        for spot, ((x, y), frame) in enumerate(
            zip(needed, numbers[:, column].tolist(), strict=False)
        ):
            own = by_frame[frame]
            fitting = (p for p in own if 0 <= x - p[0] <= MARGIN and 0 <= y - p[1] <= MARGIN)
            if (origin := next(fitting, None)) is None:
                own.append(origin := tuple(centred[spot]))
            chosen[spot, column, 1:] = origin
    chosen[len(points) :, :, 1] = -1 - np.arange(len(numbers) - len(points))[:, None]
    patches, rows = np.unique(chosen.reshape(-1, 3), axis=0, return_inverse=True)
    return Plan(patches, rows.reshape(numbers.shape), inside)


def clutter_of(green: np.ndarray) -> np.ndarray:
    """Return how much detail each part of the (frames, height, width) pictures has."""
    green = green.astype(np.int16)
    edges = np.abs(np.diff(green, axis=1)[:, :, 1:]) + np.abs(np.diff(green, axis=2)[:, 1:])
    return cv2.resize(edges.mean(0), CLUTTER_GRID, interpolation=cv2.INTER_AREA)


def in_clutter(clutter: np.ndarray, pictures: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw points in proportion to detail: false detections come from trees, not from empty sky."""
    count, rows, columns = clutter.shape
    totals = (clutter.reshape(count, -1) + 1e-3).cumsum(1)
    cells = (totals < rng.random((count, 1)) * totals[:, -1:]).sum(1)
    shares = (np.column_stack([cells % columns, cells // columns]) + 0.5) / (columns, rows)
    return pictures[:, :2] + shares * (pictures[:, 2:] - pictures[:, :2])


def _frames_of(clip: Clip, middles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A still is its own neighbour."""
    numbers = middles.astype(int)[:, None] + (0 * WINDOW if is_still(clip.footage) else WINDOW)
    inside = np.isin(numbers, np.asarray(clip.footage.numbers))
    return np.where(inside, numbers, BLACK), inside

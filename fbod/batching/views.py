"""Views: which part of which frames each sample shows, and where its boxes then lie.

Views are planned on the host, many at once, so that no step waits for the device.
"""

from dataclasses import dataclass, replace

import numpy as np

from fbod.batching.frameset import PADDING, FrameSet
from fbod.batching.patches import in_clutter, scoring_origins
from fbod.batching.pixels import Pixels
from fbod.batching.stores import Store
from fbod.media.boxes import centres
from fbod.media.context import TemporalContext

BACKGROUND_SHARE = 0.4  # of training crops; the others each show a box
DECOY_SHARE = 0.4  # of those, where a review has rejected any box


@dataclass(frozen=True)
class Views:
    size: tuple[int, int]  # width and height of every view
    pixels: Pixels
    rows: np.ndarray  # (n, frames) of `pixels`
    origins: np.ndarray  # (n, 1 or frames, 2) x and y of the top left corner
    flips: np.ndarray  # (n, 2) whether x and y are mirrored
    pictures: np.ndarray  # (n, 4) corners of the footage between the grey bars, in the view
    box_ids: np.ndarray  # (n, M): a box's number, IGNORED or PADDING
    boxes: np.ndarray  # (n, M, 4) corners in the view
    effects: np.ndarray  # (n, any) what an augmentation drew
    swaps: np.ndarray | None = None  # (n,) whether x and y then change places

    def __len__(self) -> int:
        return len(self.rows)

    def cropped(self, crop: int, origins: np.ndarray) -> "Views":
        """Cut a square from each whole frame, as near `origins` as fits; keep the boxes in it."""
        width, height = (min(crop, side) for side in self.size)
        origins = np.floor(origins).clip(*self.pixels.room(self.rows, (width, height))).astype(int)
        shift = np.tile(origins, 2)
        boxes = self.boxes - shift[:, None]
        seen = ((boxes[..., 2:] > 0) & (boxes[..., :2] < (width, height))).all(-1)
        seen &= self.box_ids != PADDING
        slots = np.argsort(~seen, axis=1, kind="stable")[:, : max(1, seen.sum(1).max())]
        return replace(
            self,
            size=(width, height),
            origins=origins[:, None],
            pictures=self.pictures - shift,
            box_ids=np.take_along_axis(np.where(seen, self.box_ids, PADDING), slots, 1),
            boxes=np.take_along_axis(boxes, slots[..., None], 1),
        )

    def flipped(self, flips: np.ndarray) -> "Views":
        def mirror(corners: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
            return np.where(mirrored, np.tile(self.size, 2) - np.roll(corners, 2, -1), corners)

        both = np.tile(flips, 2)
        pictures, boxes = mirror(self.pictures, both), mirror(self.boxes, both[:, None])
        return replace(self, flips=flips, pictures=pictures, boxes=boxes)

    def transposed(self, swaps: np.ndarray) -> "Views":
        """Only for square views."""
        pictures = np.where(swaps[:, None], self.pictures[:, [1, 0, 3, 2]], self.pictures)
        boxes = np.where(swaps[:, None, None], self.boxes[..., [1, 0, 3, 2]], self.boxes)
        return replace(self, swaps=swaps, pictures=pictures, boxes=boxes)

    def centred_boxes(self) -> np.ndarray:
        """Mark the (n, M) boxes whose centre the view shows: enough of them to score."""
        middles = centres(self.boxes)
        return ((middles >= 0) & (middles <= self.size)).all(-1) & (self.box_ids >= 0)


def whole_frames(frames: FrameSet, windows: np.ndarray, context: TemporalContext) -> Views:
    return _uncut(frames, windows, frames.stores.whole, frames.window_numbers[windows], context)


def crops_around(
    frames: FrameSet, box_ids: np.ndarray, crop: int, context: TemporalContext
) -> Views:
    """Return a crop centred on each box."""
    store, windows = frames.store(crop), frames.box_windows[box_ids]
    spots = frames.window_numbers[windows] if store.sites is None else frames.box_numbers[box_ids]
    origins = scoring_origins(centres(frames.boxes[box_ids]), crop, frames.size)
    return _uncut(frames, windows, store, spots, context).cropped(crop, origins)


def random_crops(
    frames: FrameSet,
    windows: np.ndarray,
    crop: int,
    context: TemporalContext,
    rng: np.random.Generator,
) -> Views:
    """Return a crop for each window: most show one of its boxes, the rest its clip's scenery."""
    store, count, boxes = frames.store(crop), len(windows), frames.box_counts[windows]
    box_ids = frames.first_boxes[windows] + (rng.random(count) * boxes).astype(int)
    background, clips = (
        (rng.random(count) < BACKGROUND_SHARE) | (boxes == 0),
        frames.window_clips[windows],
    )
    if store.sites is None:
        spots = frames.window_numbers[windows]
        shown = in_clutter(frames.stores.clutter[clips], frames.pictures[clips], rng)
    else:
        site_clips = frames.window_clips[store.sites[store.sites < len(frames)]]
        sites = rng.integers(
            site_clips.searchsorted(clips), site_clips.searchsorted(clips, "right")
        )
        windows = np.where(background, store.sites[sites], windows)
        spots = len(store.spots) - len(store.sites) + sites
        spots[~background] = frames.box_numbers[box_ids[~background]]
        shown = store.pixels.aims[store.spots[spots, 0]]
    shown[~background] = centres(frames.boxes[box_ids[~background]])
    decoys, points = frames.stores.decoys
    if len(own := np.flatnonzero(np.isin(decoys, frames.window_numbers))) and frames.is_start:
        lured = np.flatnonzero(background & (rng.random(count) < DECOY_SHARE))
        chosen, windows = rng.choice(own, len(lured)), windows.copy()
        windows[lured], shown[lured] = decoys[chosen], points[chosen]
        if store.sites is None:
            spots[lured] = decoys[chosen]
        else:
            spots[lured] = len(store.spots) - len(store.sites) - len(decoys) + chosen
    views = _uncut(frames, windows, store, spots, context)
    return views.cropped(crop, shown - crop * rng.uniform(0.15, 0.85, (count, 2)))


def _uncut(
    frames: FrameSet, windows: np.ndarray, store: Store, spots: np.ndarray, context: TemporalContext
) -> Views:
    box_ids, boxes = frames.slots(windows)
    return Views(
        frames.size,
        store.pixels,
        store.rows(spots, context),
        origins=np.zeros((len(windows), 1, 2), int),
        flips=np.zeros((len(windows), 2), bool),
        pictures=frames.pictures[frames.window_clips[windows]],
        box_ids=box_ids,
        boxes=boxes,
        effects=np.zeros((len(windows), 1), np.float32),
    )

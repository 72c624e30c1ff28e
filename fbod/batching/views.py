"""Views: which part of which frames each sample shows, and where its boxes then lie.

Views are planned on the host, many at once, so that no step waits for the device.
"""

from dataclasses import dataclass, replace

import numpy as np

from fbod.batching.frameset import PADDING, FrameSet
from fbod.media.boxes import centres
from fbod.media.context import TemporalContext

BACKGROUND_SHARE = 0.4  # of training crops; the others each show a box


@dataclass(frozen=True)
class Views:
    size: tuple[int, int]  # width and height of every view
    rows: np.ndarray  # (n, frames) in the frame cache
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
        origins = np.floor(origins).clip(0, np.subtract(self.size, (width, height))).astype(int)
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
    box_ids, boxes = frames.slots(windows)
    return Views(
        frames.size,
        frames.rows(windows, context),
        origins=np.zeros((len(windows), 1, 2), int),
        flips=np.zeros((len(windows), 2), bool),
        pictures=frames.pictures[frames.window_clips[windows]],
        box_ids=box_ids,
        boxes=boxes,
        effects=np.zeros((len(windows), 1), np.float32),
    )


def crops_around(
    frames: FrameSet, box_ids: np.ndarray, crop: int, context: TemporalContext
) -> Views:
    """Return a crop centred on each box, on the grid of cells that the whole frame has."""
    views = whole_frames(frames, frames.box_windows[box_ids], context)
    return views.cropped(crop, np.round((centres(frames.boxes[box_ids]) - crop / 2) / 16) * 16)


def random_crops(
    frames: FrameSet,
    windows: np.ndarray,
    crop: int,
    context: TemporalContext,
    rng: np.random.Generator,
) -> Views:
    """Return a crop of each window: most show one of its boxes, the others its background."""
    views, count = whole_frames(frames, windows, context), len(windows)
    boxes = frames.box_counts[windows]
    at_box = centres(views.boxes[np.arange(count), (rng.random(count) * boxes).astype(int)])
    background = (rng.random(count) < BACKGROUND_SHARE) | (boxes == 0)
    clutter = frames.clutter[frames.window_clips[windows]]
    shown = np.where(background[:, None], _in_clutter(clutter, views.pictures, rng), at_box)
    return views.cropped(crop, shown - crop * rng.uniform(0.15, 0.85, (count, 2)))


def _in_clutter(clutter: np.ndarray, pictures: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw points in proportion to detail: false detections come from trees, not from empty sky."""
    count, rows, columns = clutter.shape
    totals = (clutter.reshape(count, -1) + 1e-3).cumsum(1)
    cells = (totals < rng.random((count, 1)) * totals[:, -1:]).sum(1)
    shares = (np.column_stack([cells % columns, cells // columns]) + 0.5) / (columns, rows)
    return pictures[:, :2] + shares * (pictures[:, 2:] - pictures[:, :2])

"""Which pixels of some clips are kept for which job, and where a window's then lie."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from fbod.batching.frame_cache import cached_pixels
from fbod.batching.patches import (
    Plan,
    clutter_of,
    patch_size,
    plan_patches,
    plan_whole_frames,
    sites_of,
)
from fbod.batching.pixels import Pixels
from fbod.labels.clip import Clip
from fbod.media.boxes import centres
from fbod.media.context import MAX_REACH, TemporalContext
from fbod.media.letterbox import Letterbox
from fbod.media.video import Video

SMALL_BYTES = 2**28  # whole frames that take no more are kept for every job
SAMPLE_BYTES = 2**31  # the most that is kept of frames that are slow to come by
DECODED_PER_SHOWN = 16  # source pixels that decode in the time that a network takes for one
CLUTTER_FRAMES = 6


@dataclass(frozen=True)
class Store:
    """Of whole frames, a spot is a window. Of patches, it is a box, then a decoy, then a site."""

    pixels: Pixels
    spots: np.ndarray  # (spots, 5) rows of `pixels`
    inside: np.ndarray  # (spots, 5) whether the clip has that frame
    sites: np.ndarray | None = None  # each one's window, rising; None for whole frames

    def rows(self, spots: np.ndarray, context: TemporalContext) -> np.ndarray:
        rows = self.spots[spots]
        if context.repeat_edges:
            rows = np.where(self.inside[spots], rows, rows[:, MAX_REACH, None])
        return rows[:, MAX_REACH - context.reach : MAX_REACH + context.reach + 1]


class Stores:
    """Nothing is decoded until it is asked for. Unless `cached`, its disk is freed with this."""

    def __init__(self, clips: Sequence[Clip], size: tuple[int, int], cached: bool = True) -> None:
        self._clips, self._size, self._keep = clips, size, cached
        self._windows = np.cumsum([0, *(len(clip.frames) for clip in clips)])
        self._for_crops: dict[int, Store] = {}
        self._sample: tuple[bytes, Store | None] = b"", None

    @cached_property
    def whole(self) -> Store:
        return Store(*self._cached(self._clips, self._whole_plans, self._size))

    def for_crops(self, crop: int) -> Store:
        if crop not in self._for_crops:
            patch = patch_size(crop, self._size)
            spots = sum(len(c.objects) + len(c.decoys) + 5 * len(sites_of(c)) for c in self._clips)
            saves = 2 * spots * 3 * math.prod(patch) < self._whole_bytes
            self._for_crops[crop] = (
                self._patches(crop) if saves and not self.are_small else self.whole
            )
        return self._for_crops[crop]

    @property
    def are_small(self) -> bool:
        return self._whole_bytes <= SMALL_BYTES

    def for_evaluating(self, windows: np.ndarray) -> tuple[Store, np.ndarray] | None:
        """Return the rising `windows`' store and spots, or None if decoding them is as quick."""
        if self.are_small:
            return self.whole, windows
        if self._sample[0] != windows.tobytes():
            clips = self.clips_with(windows)
            plans = list(map(plan_whole_frames, clips))
            decoded = sum(map(_pixels_decoded, clips, plans))
            is_slow = decoded > DECODED_PER_SHOWN * len(windows) * math.prod(self._size)
            kept = is_slow and self._bytes(plans) <= SAMPLE_BYTES
            store = Store(*self._cached(clips, plans, self._size)) if kept else None
            self._sample = windows.tobytes(), store
        return (self._sample[1], np.arange(len(windows))) if self._sample[1] else None

    def clips_with(self, windows: np.ndarray) -> list[Clip]:
        """Return each clip with only those of its frames that the rising `windows` name."""
        parts = np.split(windows, windows.searchsorted(self._windows[1:-1]))
        return [
            clip.only(clip.frames[own - first])
            for clip, own, first in zip(self._clips, parts, self._windows, strict=False)
        ]

    @cached_property
    def decoys(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each rejected box's window, and its centre in the input."""
        windows, points = [], []
        for clip, first in zip(self._clips, self._windows, strict=False):
            decoys, fit = clip.decoys, Letterbox(clip.footage.size, self._size)
            windows.append(first + clip.frames.searchsorted(decoys["frame"]))
            points.append(centres(fit.to_input(decoys["corners"])))
        return np.concatenate(windows), np.concatenate(points)

    @cached_property
    def clutter(self) -> np.ndarray:
        """Return (clips, rows, columns): how much detail each part of a clip's picture has."""
        whole, maps = self.whole, []
        for clip, first, end in zip(self._clips, self._windows, self._windows[1:], strict=False):
            own = np.unique(whole.spots[first:end][whole.inside[first:end]]) if end > first else [0]
            rows = np.linspace(own[0], own[-1], CLUTTER_FRAMES).astype(int)[:, None]
            frames = whole.pixels.cut(rows, np.zeros(2, int), self._size, torch.device("cpu"))
            x1, y1, x2, y2 = Letterbox(clip.footage.size, self._size).picture
            maps.append(clutter_of(frames.numpy()[:, 0, 1, y1:y2, x1:x2]))
        return np.stack(maps)

    @cached_property
    def _whole_plans(self) -> list[Plan]:
        return list(map(plan_whole_frames, self._clips))

    @cached_property
    def _whole_bytes(self) -> int:
        return self._bytes(self._whole_plans)

    def _bytes(self, plans: list[Plan]) -> int:
        return sum(len(plan.patches) for plan in plans) * 3 * math.prod(self._size)

    def _patches(self, crop: int) -> Store:
        plans, kinds = [], []
        for clip in self._clips:
            boxes = np.concatenate([clip.objects, clip.decoys])
            points = centres(Letterbox(clip.footage.size, self._size).to_input(boxes["corners"]))
            plans.append(plan_patches(clip, boxes["frame"], points, crop, self._size))
            kinds.append(np.digitize(range(len(plans[-1].rows)), [len(clip.objects), len(boxes)]))
        pixels, spots, inside = self._cached(self._clips, plans, patch_size(crop, self._size))
        order = np.concatenate(kinds).argsort(kind="stable")
        sites = [sites_of(c) + first for c, first in zip(self._clips, self._windows, strict=False)]
        return Store(pixels, spots[order], inside[order], np.concatenate(sites))

    def _cached(
        self, clips: Sequence[Clip], plans: list[Plan], patch: tuple[int, int]
    ) -> tuple[Pixels, np.ndarray, np.ndarray]:
        pixels, starts = cached_pixels(clips, plans, self._size, patch, self._keep)
        spots = np.concatenate(
            [plan.rows + start for plan, start in zip(plans, starts, strict=True)]
        )
        return pixels, spots, np.concatenate([plan.inside for plan in plans])


def _pixels_decoded(clip: Clip, plan: Plan) -> int:
    """A video is decoded from its start."""
    from_start = isinstance(clip.footage, Video) and len(clip.frames)
    return (int(clip.frames[-1]) if from_start else len(plan.patches)) * math.prod(
        clip.footage.size
    )

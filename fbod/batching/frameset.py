"""Clips as the network sees them: windows of frames, and boxes in input pixels."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from fbod.batching.stores import Store, Stores
from fbod.labels.clip import Clip
from fbod.media.boxes import sizes
from fbod.media.footage import Footage
from fbod.media.letterbox import SIZE_MULTIPLE, Letterbox
from strategies.errors import InputError

PADDING, IGNORED = -1, -2  # in place of a box's number


class IgnoredBoxes(NamedTuple):
    labels: np.ndarray  # in source pixels
    boxes: np.ndarray  # in input pixels
    windows: np.ndarray  # rising

    def of(self, windows: np.ndarray) -> "IgnoredBoxes":
        """Return those of `windows`, which are numbered anew."""
        first, end = (self.windows.searchsorted(windows, side) for side in ("left", "right"))
        own = np.repeat(np.arange(len(windows)), end - first)
        kept = first[own] + np.arange(len(own)) - own.searchsorted(own)
        return IgnoredBoxes(self.labels[kept], self.boxes[kept], own)


class FrameSet:
    """A window is a labelled frame with two neighbours on each side.

    Windows and boxes are numbered through all clips. Ignored boxes are kept apart, unnumbered.
    """

    def __init__(
        self, clips: Sequence[Clip], size: tuple[int, int], classes: int = 1, cached: bool = True
    ) -> None:
        if size[0] % SIZE_MULTIPLE or size[1] % SIZE_MULTIPLE:
            raise InputError(f"The size {size} must be in multiples of {SIZE_MULTIPLE}.")
        self.clips, self.size, self.classes = clips, size, classes
        self.clip_names = [clip.name for clip in clips]
        self.clip_rates = np.array([_mean_rate(clip.footage) for clip in clips])
        self.letterboxes = [Letterbox(clip.footage.size, size) for clip in clips]
        self.pictures = np.array([fit.picture for fit in self.letterboxes])
        self.stores = Stores(clips, size, cached)
        self.window_clips = np.repeat(np.arange(len(clips)), [len(c.frames) for c in clips])
        self.window_frames = np.concatenate([clip.frames for clip in clips])
        self.window_seconds = np.concatenate([clip.footage.seconds(clip.frames) for clip in clips])
        self.window_numbers, self._labelled = np.arange(len(self)), True  # among the whole set's
        counts = np.concatenate([_boxes_per_frame(clip) for clip in clips])
        self._label(
            np.concatenate([clip.boxes for clip in clips]), np.arange(len(self)).repeat(counts)
        )

    def __len__(self) -> int:
        return len(self.window_frames)

    def part(self, windows: np.ndarray, labelled: bool = True) -> "FrameSet":
        """Return the rising `windows`, over the same pixels. It holds no label of any other."""
        part = copy.copy(self)
        for name in ("window_clips", "window_frames", "window_seconds", "window_numbers"):
            setattr(part, name, getattr(self, name)[windows])
        part._labelled = labelled
        kept = np.isin(self.box_windows, windows) & labelled
        counts = self.box_counts[windows] * labelled
        part._hold(self.labels[kept], self.boxes[kept], self.box_numbers[kept], counts)
        part.ignored = self.ignored.of(windows if labelled else windows[:0])
        return part

    def relabelled(self, labels: np.ndarray, windows: np.ndarray, spots: np.ndarray) -> "FrameSet":
        """Return the same pixels with other `labels`, in the rising `windows`.

        Each one that is not ignored is cut from the patches of its box in `spots`.
        """
        other = copy.copy(self)
        other._label(labels, windows)
        other.box_numbers = spots[~labels["ignored"]]
        return other

    def by_clip(self, windows: np.ndarray) -> list[slice]:
        """Return each clip's share of the rising `windows`."""
        ends = self.window_clips[windows].searchsorted(np.arange(len(self.clips) + 1))
        return [slice(*pair) for pair in pairwise(ends)]

    def in_source_pixels(self, corners: np.ndarray, windows: np.ndarray) -> np.ndarray:
        pairs = zip(self.letterboxes, self.by_clip(windows), strict=True)
        return np.concatenate(
            [fit.to_source(corners[own]).clip(0, fit.source * 2) for fit, own in pairs]
        )

    def _label(self, labels: np.ndarray, windows: np.ndarray) -> None:
        pairs = zip(self.letterboxes, self.by_clip(windows), strict=True)
        boxes = np.concatenate([fit.to_input(labels["corners"][own]) for fit, own in pairs])
        ignored = labels["ignored"]
        self.ignored = IgnoredBoxes(labels[ignored], boxes[ignored], windows[ignored])
        objects = np.bincount(windows[~ignored], minlength=len(self))
        self._hold(labels[~ignored], boxes[~ignored], np.arange(objects.sum()), objects)
        # A GPU step's shapes. Parts keep them, so that all share the same graphs.
        self.most_boxes = int(np.bincount(windows).max(initial=1))
        self.has_ignored = bool(ignored.any())
        self.longest_side = float(sizes(self.boxes).max(initial=1))

    def _hold(
        self, labels: np.ndarray, boxes: np.ndarray, numbers: np.ndarray, counts: np.ndarray
    ) -> None:
        self.labels, self.boxes = labels, boxes  # in source pixels, and in input pixels
        self.box_numbers = numbers  # among the boxes of the whole set
        self.grades = torch.as_tensor(labels["grade"].astype(int))
        self.box_counts, self.first_boxes = counts, counts.cumsum() - counts
        self.box_windows = np.repeat(np.arange(len(self)), counts)

    def slots(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (windows, slots) numbers and corners: boxes, ignored ones, then padding."""
        counts, ignored = self.box_counts[windows, None], self.ignored.of(windows)
        ends = counts + np.bincount(ignored.windows, minlength=len(windows))[:, None]
        slots = np.arange(max(1, ends.max()))
        others = np.where(slots < ends, IGNORED, PADDING)
        box_ids = np.where(slots < counts, self.first_boxes[windows, None] + slots, others)
        corners = np.zeros((*box_ids.shape, 4), np.float32)
        corners[box_ids >= 0] = self.boxes[box_ids[box_ids >= 0]]
        corners[box_ids == IGNORED] = ignored.boxes
        return box_ids, corners

    @property
    def is_start(self) -> bool:
        """Whether its windows are the whole set's first, with their labels."""
        return self._labelled and np.array_equal(self.window_numbers, np.arange(len(self)))

    def store(self, crop: int | None) -> Store:
        """Return the pixels to train on. Only the set's first windows are sure to have sites."""
        return self.stores.for_crops(crop) if crop and self.is_start else self.stores.whole


def _mean_rate(footage: Footage) -> float:
    last = footage.numbers[-1]
    return last / footage.seconds(last) if last else footage.rate


def _boxes_per_frame(clip: Clip) -> np.ndarray:
    return np.bincount(clip.frames.searchsorted(clip.boxes["frame"]), minlength=len(clip.frames))

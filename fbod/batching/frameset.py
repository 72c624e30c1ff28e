"""Decoded clips as the network sees them: windows of frames, and boxes in input pixels."""

import copy
import mmap
import warnings
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from fbod.batching.frame_cache import black_rows, cached_frames, frames_needed
from fbod.labels.clip import Clip
from fbod.media.boxes import sizes
from fbod.media.context import WINDOW, TemporalContext
from fbod.media.letterbox import SIZE_MULTIPLE, Letterbox
from strategies.errors import InputError

PADDING, IGNORED = -1, -2  # in place of a box's number
GPU_WORKING_BYTES = 14 * 2**30  # left free for training; frames that need it are streamed
UPLOAD_BYTES = 2**26
CLUTTER_FRAMES, CLUTTER_GRID = 6, (24, 24)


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

    def __init__(self, clips: Sequence[Clip], size: tuple[int, int], classes: int = 1) -> None:
        if size[0] % SIZE_MULTIPLE or size[1] % SIZE_MULTIPLE:
            raise InputError(f"The size {size} must be in multiples of {SIZE_MULTIPLE}.")
        self.size, self.classes = size, classes
        self.clip_names = [clip.name for clip in clips]
        self.clip_rates = np.array([clip.footage.rate for clip in clips])
        self.letterboxes = [Letterbox(clip.footage.size, size) for clip in clips]
        self.pictures = np.array([fit.picture for fit in self.letterboxes])
        self.path, self._clip_rows = cached_frames(clips, size)
        # Read-only: Linux refuses a writable private map of a file that is larger than its RAM.
        with self.path.open("rb") as file:
            self.memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._placed: dict[torch.device, Tensor] = {}

        self.window_clips = np.repeat(np.arange(len(clips)), [len(c.frames) for c in clips])
        self.window_frames = np.concatenate([clip.frames for clip in clips])
        self._rows = np.concatenate(list(map(_rows_of_windows, clips, self._clip_rows)))
        pairs = zip(self.letterboxes, clips, strict=True)
        boxes = np.concatenate([fit.to_input(clip.boxes["corners"]) for fit, clip in pairs])
        labels = np.concatenate([clip.boxes for clip in clips])
        counts = np.concatenate([_boxes_per_frame(clip) for clip in clips])
        windows, ignored = np.repeat(np.arange(len(self)), counts), labels["ignored"]
        self.ignored = IgnoredBoxes(labels[ignored], boxes[ignored], windows[ignored])
        objects = np.bincount(windows[~ignored], minlength=len(self))
        self._hold(labels[~ignored], boxes[~ignored], np.arange(objects.sum()), objects)
        # A GPU step's shapes. Parts keep them, so that all share the same graphs.
        self.most_boxes, self.has_ignored = int(counts.max(initial=1)), bool(ignored.any())
        self.longest_side = float(sizes(self.boxes).max(initial=1))

    def __len__(self) -> int:
        return len(self.window_frames)

    def part(self, windows: np.ndarray, labelled: bool = True) -> "FrameSet":
        """Return the rising `windows`, over the same pixels. It holds no label of any other."""
        part = copy.copy(self)
        part.window_clips, part.window_frames, part._rows = (
            values[windows] for values in (self.window_clips, self.window_frames, self._rows)
        )
        kept = np.isin(self.box_windows, windows) & labelled
        counts = self.box_counts[windows] * labelled
        part._hold(self.labels[kept], self.boxes[kept], self.box_numbers[kept], counts)
        part.ignored = self.ignored.of(windows if labelled else windows[:0])
        return part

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

    def rows(self, windows: np.ndarray, context: TemporalContext) -> np.ndarray:
        """Return the (windows, frames) rows of `pixels`."""
        rows = self._rows[windows]
        fill = rows[:, 2] if context.repeat_edges else self._clip_rows[self.window_clips[windows]]
        return np.where(rows < 0, fill[:, None], rows)[:, 2 - context.reach : 3 + context.reach]

    def pixels(self, device: torch.device) -> Tensor:
        """Return all (rows, 3, height, width) frames: on `device` if they fit, else mapped."""
        if device not in self._placed:
            with warnings.catch_warnings(action="ignore"):  # that the memory is not writable
                frames = torch.frombuffer(self.memory, dtype=torch.uint8)
            frames = frames.view(-1, 3, *self.size[::-1])
            if device.type == "cuda" and frames.nbytes + GPU_WORKING_BYTES < _free_bytes(device):
                frames = _upload(frames, device)
            self._placed[device] = frames
        return self._placed[device]

    @cached_property
    def clutter(self) -> np.ndarray:
        """Return (clips, rows, columns): how much detail each part of a clip's picture has."""
        pixels, maps = self.pixels(torch.device("cpu")).numpy(), []
        for (x1, y1, x2, y2), (black, end) in zip(
            self.pictures, pairwise(self._clip_rows), strict=True
        ):
            rows = np.linspace(min(black + 1, end - 1), end - 1, CLUTTER_FRAMES).astype(int)
            green = pixels[rows, 1, y1:y2, x1:x2].astype(np.int16)
            edges = np.abs(np.diff(green, axis=1)[:, :, 1:]) + np.abs(np.diff(green, axis=2)[:, 1:])
            maps.append(cv2.resize(edges.mean(0), CLUTTER_GRID, interpolation=cv2.INTER_AREA))
        return np.stack(maps)


def _rows_of_windows(clip: Clip, start: int) -> np.ndarray:
    """Return (windows, 5) rows of the cache, or -1 beyond the clip."""
    needed, wanted = frames_needed(clip), clip.frames[:, None] + WINDOW
    rows = start + black_rows(clip) + needed.searchsorted(wanted)
    return np.where(np.isin(wanted, needed), rows, -1)


def _boxes_per_frame(clip: Clip) -> np.ndarray:
    return np.bincount(clip.frames.searchsorted(clip.boxes["frame"]), minlength=len(clip.frames))


def _free_bytes(device: torch.device) -> int:
    """Count what this process already trains in as free: `GPU_WORKING_BYTES` allows for it."""
    reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + reusable


def _upload(frames: Tensor, device: torch.device) -> Tensor:
    uploaded = torch.empty_like(frames, device=device)
    pieces = (tensor.view(-1).split(UPLOAD_BYTES) for tensor in (frames, uploaded))
    for source, target in zip(*pieces, strict=True):
        target.copy_(source.pin_memory())
    return uploaded

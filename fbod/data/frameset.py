"""Decoded clips as the network sees them: windows of frames, and boxes in input pixels."""

import copy
import mmap
import warnings
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np
import torch
from torch import Tensor

from fbod.data.clip import Clip
from fbod.data.frame_cache import WINDOW, cached_frames, frames_needed
from fbod.data.letterbox import SIZE_MULTIPLE, Letterbox
from fbod.errors import InputError

GPU_WORKING_BYTES = 14 * 2**30  # left free for training; frames that need it are streamed
UPLOAD_BYTES = 2**26
CLUTTER_FRAMES, CLUTTER_GRID = 6, (24, 24)


class FrameSet:
    """A window is a labelled frame with two neighbours on each side.

    Windows and boxes are numbered through all clips. A box's number is its `box_id`.
    """

    def __init__(self, clips: Sequence[Clip], size: tuple[int, int]) -> None:
        if size[0] % SIZE_MULTIPLE or size[1] % SIZE_MULTIPLE:
            raise InputError(f"The size {size} must be in multiples of {SIZE_MULTIPLE}.")
        self.clips, self.size = list(clips), size
        self.letterboxes = [Letterbox(clip.footage.size, size) for clip in clips]
        self.pictures = np.array([fit.picture for fit in self.letterboxes])
        self.path, self._clip_rows = cached_frames(clips, size)
        self._placed: dict[torch.device, Tensor] = {}

        self.window_clips = np.repeat(np.arange(len(clips)), [len(c.frames) for c in clips])
        self.window_frames = np.concatenate([clip.frames for clip in clips])
        self.labels = np.concatenate([clip.boxes for clip in clips])  # in source pixels
        self.grades = torch.as_tensor(self.labels["grade"].astype(int))
        pairs = zip(self.letterboxes, clips, strict=True)
        self.boxes = np.concatenate([fit.to_input(clip.boxes["corners"]) for fit, clip in pairs])
        self.box_counts = np.concatenate([_boxes_per_frame(clip) for clip in clips])
        self.first_boxes = self.box_counts.cumsum() - self.box_counts
        self.box_windows = np.repeat(np.arange(len(self)), self.box_counts)
        self.most_boxes = max(1, int(self.box_counts.max()))
        self.longest_side = float((self.boxes[:, 2:] - self.boxes[:, :2]).max(initial=1))

    def __len__(self) -> int:
        return len(self.window_frames)

    def head(self, windows: int) -> "FrameSet":
        """Return the first `windows`, over the same pixels."""
        part, boxes = copy.copy(self), int(self.box_counts[:windows].sum())
        for name in ("window_clips", "window_frames", "box_counts", "first_boxes"):
            setattr(part, name, getattr(self, name)[:windows])
        for name in ("labels", "grades", "boxes", "box_windows"):
            setattr(part, name, getattr(self, name)[:boxes])
        return part

    def box_ids(self, windows: np.ndarray) -> np.ndarray:
        """Return the (windows, slots) boxes of `windows`, padded with -1."""
        counts = self.box_counts[windows, None]
        slots = np.arange(max(1, counts.max()))
        return np.where(slots < counts, self.first_boxes[windows, None] + slots, -1)

    def rows(self, windows: np.ndarray, repeat_edges: bool) -> np.ndarray:
        """Return the (windows, 5) rows of `pixels`. Beyond a clip: black, or the middle frame."""
        rows = self._rows[windows]
        fill = rows[:, 2] if repeat_edges else self._clip_rows[self.window_clips[windows]]
        return np.where(rows < 0, fill[:, None], rows)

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
            rows = np.linspace(black + 1, end - 1, CLUTTER_FRAMES).astype(int)
            green = pixels[rows, 1, y1:y2, x1:x2].astype(np.int16)
            edges = np.abs(np.diff(green, axis=1)[:, :, 1:]) + np.abs(np.diff(green, axis=2)[:, 1:])
            maps.append(cv2.resize(edges.mean(0), CLUTTER_GRID, interpolation=cv2.INTER_AREA))
        return np.stack(maps)

    @cached_property
    def memory(self) -> mmap.mmap:
        # Read-only: Linux refuses a writable private map of a file that is larger than its RAM.
        with self.path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    @cached_property
    def _rows(self) -> np.ndarray:
        parts = []
        for clip, start in zip(self.clips, self._clip_rows, strict=False):
            needed, wanted = frames_needed(clip), clip.frames[:, None] + WINDOW
            parts.append(
                np.where(np.isin(wanted, needed), start + 1 + needed.searchsorted(wanted), -1)
            )
        return np.concatenate(parts)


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

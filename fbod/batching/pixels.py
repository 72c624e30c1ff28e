"""Cached frames, or patches of them, from which views are cut."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

GPU_WORKING_BYTES = 14 * 2**30  # left free for training; frames that need it stay on the host
UPLOAD_BYTES = 2**26


class Pixels:
    """Rows of (3, height, width) RGB, numbered through several mapped files."""

    def __init__(
        self,
        blocks: Sequence[np.ndarray],
        origins: np.ndarray,
        frame: tuple[int, int],
        paths: list[Path],
    ) -> None:
        self.size, self.paths = (blocks[0].shape[3], blocks[0].shape[2]), paths
        self.aims = origins + np.divide(self.size, 2)  # each row's middle, but for the frame's edge
        self.origins = origins.clip(0, np.subtract(frame, self.size))  # its corner in the frame
        self.bytes = sum(block.nbytes for block in blocks)
        self.blocks, self._starts = blocks, np.cumsum([0, *map(len, blocks)])
        self._uploaded: dict[torch.device, Tensor | None] = {}

    def room(self, rows: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and greatest origin of a view that lies in all its (n, frames) rows."""
        origins = self.origins[rows]
        return origins.max(1), origins.min(1) + np.subtract(self.size, size)

    def cut(
        self, rows: np.ndarray, origins: np.ndarray, size: tuple[int, int], device: torch.device
    ) -> Tensor:
        """Return (n, frames, 3, height, width) views, as near the frames' `origins` as fits."""
        width, height = size
        x, y = np.moveaxis(
            (origins - self.origins[rows]).clip(0, np.subtract(self.size, size)), -1, 0
        )
        if (resident := self.resident(device)) is not None:
            return resident.unfold(2, height, 1).unfold(3, width, 1)[rows, :, y, x].contiguous()
        blocks = self._starts.searchsorted(rows, "right") - 1
        places = np.stack([blocks, rows - self._starts[blocks], x, y], -1).reshape(-1, 4).tolist()
        views = np.empty((len(places), 3, height, width), np.uint8)
        for number, (block, row, left, top) in enumerate(places):
            views[number] = self.blocks[block][row, :, top : top + height, left : left + width]
        return torch.as_tensor(views.reshape(*rows.shape, 3, height, width)).to(device)

    def resident(self, device: torch.device) -> Tensor | None:
        """Return all rows on `device`, if that is a GPU with room for them."""
        if device not in self._uploaded:
            fits = device.type == "cuda" and self.bytes + GPU_WORKING_BYTES < _free_bytes(device)
            self._uploaded[device] = self._upload(device) if fits else None
        return self._uploaded[device]

    def _upload(self, device: torch.device) -> Tensor:
        shape = int(self._starts[-1]), *self.blocks[0].shape[1:]
        uploaded = torch.empty(shape, dtype=torch.uint8, device=device)
        for block, own in zip(
            self.blocks, uploaded.split(list(map(len, self.blocks))), strict=True
        ):
            with warnings.catch_warnings(action="ignore"):  # that the memory is not writable
                pieces = [t.view(-1).split(UPLOAD_BYTES) for t in (torch.from_numpy(block), own)]
            for source, target in zip(*pieces, strict=True):
                target.copy_(source.pin_memory())
        return uploaded


def _free_bytes(device: torch.device) -> int:
    """Count what this process already trains in as free: `GPU_WORKING_BYTES` allows for it."""
    reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + reusable

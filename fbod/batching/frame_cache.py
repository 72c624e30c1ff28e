"""Decoding clips once into a file of letterboxed uint8 frames, named by their content."""

import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from fbod.labels.clip import Clip
from fbod.media.context import WINDOW
from fbod.media.footage import is_still
from fbod.media.letterbox import Letterbox
from fbod.storage.atomic import atomic_write, drafts, remove_drafts
from fbod.storage.cache import cache_folder, content_key
from fbod.storage.hashes import digest
from strategies.errors import InputError

LAYOUT_VERSION = 2  # part of a file's name: raise it when the rows change


def frames_needed(clip: Clip) -> np.ndarray:
    """Return the rising numbers of the frames that the clip's windows show."""
    numbers = np.unique(clip.frames[:, None] + WINDOW).tolist()
    return np.array([number for number in numbers if clip.footage.has(number)], dtype=np.int64)


def black_rows(clip: Clip) -> int:
    return int(not is_still(clip.footage))


def cached_frames(clips: Sequence[Clip], size: tuple[int, int]) -> tuple[Path, np.ndarray]:
    """Return a file of (rows, 3, height, width) RGB, and each clip's first row and the total.

    A clip's first row is a black frame, and its `frames_needed` follow. A still has only itself.
    """
    needed = [frames_needed(clip) for clip in clips]
    starts = np.cumsum([0, *(black_rows(c) + len(f) for c, f in zip(clips, needed, strict=True))])
    contents = [(content_key(clip.footage.files), clip.footage.size) for clip in clips]
    name = digest(LAYOUT_VERSION, size, contents, [frames.tolist() for frames in needed])
    path = cache_folder() / "frames" / f"{name}.rgb"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists() or path.stat().st_size != starts[-1] * 3 * size[0] * size[1]:
            path.unlink(missing_ok=True)
            remove_drafts(path.parent, path.name)
            _decode(clips, needed, starts, size, path)
    return path, starts


def cache_files() -> list[Path]:
    folder = cache_folder() / "frames"
    name = "[0-9a-f]" * len(digest()) + ".rgb"
    return [*folder.glob(name), *drafts(folder, name)]


def clear_frame_cache() -> None:
    """A search that is running keeps the frames that it has open, and decodes others again."""
    for path in cache_files():
        name = path.name.lstrip(".").partition(".")[0]
        with suppress(Timeout), FileLock(path.with_name(f"{name}.lock"), blocking=False):
            path.unlink(missing_ok=True)


def _decode(
    clips: Sequence[Clip],
    needed: list[np.ndarray],
    starts: np.ndarray,
    size: tuple[int, int],
    path: Path,
) -> None:
    row_bytes = 3 * size[0] * size[1]
    total, free = int(starts[-1]) * row_bytes, shutil.disk_usage(path.parent).free
    if total > free:
        raise InputError(
            f"{path.parent}: the decoded frames need {total / 1e9:.1f} GB, and {free / 1e9:.1f} GB "
            "are free. Lower data.size, raise data.frame_step, set FBOD_SEARCH_CACHE, or run "
            "`fbod-search cache --clear`."
        )

    def decode_clip(clip: Clip, frames: np.ndarray, start: int) -> None:
        letterbox = Letterbox(clip.footage.size, size)
        black = np.zeros((black_rows(clip), *clip.footage.size[::-1], 3), np.uint8)
        with draft.open("r+b") as file:
            file.seek(start * row_bytes)
            for image in chain(black, clip.footage.read(frames.tolist())):
                file.write(letterbox.planes(image).data)

    with atomic_write(path) as draft, ThreadPoolExecutor(os.cpu_count()) as pool:
        draft.touch()
        list(pool.map(decode_clip, clips, needed, starts.tolist()))

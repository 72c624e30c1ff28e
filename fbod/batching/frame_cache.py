"""Decoding what a plan asks for into the cache: a file for each clip, named by its content."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from pathlib import Path
from typing import IO
from weakref import WeakSet

import numpy as np
import pyarrow as pa
from filelock import FileLock

from fbod.batching.patches import BLACK, Plan, clutter_of, in_clutter
from fbod.batching.pixels import Pixels
from fbod.labels.clip import Clip
from fbod.media.footage import is_still
from fbod.media.letterbox import Letterbox
from fbod.runtime.executors import busy
from fbod.runtime.limits import usable_cores
from fbod.storage.atomic import atomic_write, remove_drafts
from fbod.storage.cache import cache_folder, content_key, make_room
from fbod.storage.hashes import digest
from strategies.errors import InputError

LAYOUT_VERSION = 5  # part of a file's name: raise it when the rows change
ORIGIN = np.dtype((np.int32, 2))

_open: WeakSet[Pixels] = WeakSet()


@dataclass(frozen=True)
class Shard:
    """One file: (rows, 3, height, width) RGB patches, and then each one's origin in its frame.

    A site's origin may lie beyond the frame, since it says where the site was aimed.
    """

    clips: list[tuple[Clip, Plan, str]]  # with the key of its content
    size: tuple[int, int]
    patch: tuple[int, int]

    @cached_property
    def path(self) -> Path:
        contents = [
            (
                key,
                clip.footage.size,
                clip.footage.numbers[0],
                hashlib.sha256(plan.patches.tobytes()).hexdigest(),
            )
            for clip, plan, key in self.clips
        ]
        return (
            cache_folder()
            / "frames"
            / f"{digest(LAYOUT_VERSION, self.size, self.patch, contents)}.rgb"
        )

    @property
    def rows(self) -> int:
        return sum(len(plan.patches) for _, plan, _ in self.clips)

    @property
    def bytes(self) -> int:
        return self.rows * (3 * self.patch[0] * self.patch[1] + ORIGIN.itemsize)

    @property
    def is_cached(self) -> bool:
        with suppress(FileNotFoundError):
            return self.path.stat().st_size == self.bytes
        return False

    def mapped(self) -> tuple[np.ndarray, np.ndarray]:
        """Return its patches and their origins, decoding them first if need be."""
        while True:  # another process may evict it at any time
            with suppress(FileNotFoundError):
                if self.is_cached:
                    os.utime(self.path)
                    # Arrow's map, unlike Python's, does not use up a file descriptor.
                    with pa.memory_map(str(self.path)) as file:
                        content = np.frombuffer(file.read_buffer(), np.uint8)
                    pixels, origins = np.split(content, [-self.rows * ORIGIN.itemsize])
                    return pixels.reshape(-1, 3, *self.patch[::-1]), np.frombuffer(origins, ORIGIN)
            self._write()

    def _write(self) -> None:
        with FileLock(self.path.with_name(f"{self.path.name[:2]}.lock")):
            if self.is_cached:
                return
            remove_drafts(self.path.parent, f"{self.path.name[:2]}*.rgb")
            with atomic_write(self.path) as draft, draft.open("wb") as file:
                origins = [origin for each in self.clips for origin in self._decode(*each, file)]
                file.write(np.array(origins, np.int32).data)

    def _decode(self, clip: Clip, plan: Plan, key: str, file: IO) -> Iterator[tuple[int, int]]:
        fit, (width, height) = Letterbox(clip.footage.size, self.size), self.patch
        frames, room = np.unique(plan.patches[:, 0]), np.subtract(self.size, self.patch).tolist()
        black = np.zeros((int(frames[-1] == BLACK), *clip.footage.size[::-1], 3), np.uint8)
        images = chain(clip.footage.read(frames[frames != BLACK].tolist()), black)
        rng, sites = np.random.default_rng(int(key, 16)), dict[int, tuple[int, int]]()

        def choose_site(planes: np.ndarray) -> tuple[int, int]:
            x1, y1, x2, y2 = fit.picture
            clutter = clutter_of(planes[1:2, y1:y2, x1:x2])
            origin = in_clutter(clutter[None], fit.picture[None], rng)[0] - np.divide(self.patch, 2)
            return int(origin[0]), int(origin[1])

        by_frame = groupby(plan.patches.tolist(), key=lambda patch: patch[0])
        for image, (_, patches) in zip(images, by_frame, strict=True):
            planes = fit.planes(image)
            for _, x, y in patches:
                if x < 0:
                    sites[x] = sites.get(x) or choose_site(planes)
                    x, y = sites[x]
                left, top = min(max(x, 0), room[0]), min(max(y, 0), room[1])
                file.write(
                    np.ascontiguousarray(planes[:, top : top + height, left : left + width]).data
                )
                yield x, y


def cached_pixels(
    clips: Sequence[Clip],
    plans: Sequence[Plan],
    size: tuple[int, int],
    patch: tuple[int, int],
    keep: bool = True,
) -> tuple[Pixels, np.ndarray]:
    """Return the planned patches, and the row at which each clip's start."""
    keys, together = [content_key(clip.footage.files) for clip in clips], defaultdict(list)
    for number, (clip, key) in enumerate(zip(clips, keys, strict=True)):
        if len(plans[number].patches):
            # Stills share 256 files, since a process can map only so many.
            together[key[:2] if is_still(clip.footage) else number].append(number)
    shards = [
        Shard([(clips[n], plans[n], keys[n]) for n in own], size, patch)
        for own in together.values()
    ]
    passing = [] if keep else [shard.path for shard in shards if not shard.is_cached]
    with busy():
        _make_room_for(shards)
        with ThreadPoolExecutor(usable_cores()) as pool:
            blocks, origins = zip(*pool.map(Shard.mapped, shards), strict=True)
    for path in passing:
        path.unlink(missing_ok=True)  # its map stays valid
    _open.add(
        pixels := Pixels(blocks, np.concatenate(origins), size, [each.path for each in shards])
    )
    order, starts = list(chain(*together.values())), np.zeros(len(clips), int)
    counts = np.array([len(plans[number].patches) for number in order])
    starts[order] = counts.cumsum() - counts
    return pixels, starts


def _make_room_for(shards: list[Shard]) -> None:
    if needed := sum(shard.bytes for shard in shards if not shard.is_cached):
        (folder := shards[0].path.parent).mkdir(parents=True, exist_ok=True)
        in_use = {shard.path for shard in shards}.union(*(pixels.paths for pixels in _open))
        if needed > (free := make_room(needed, in_use)):
            raise InputError(
                f"{folder}: the decoded frames need {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB "
                "are free. Lower data.size, raise data.frame_step, or set FBOD_SEARCH_CACHE."
            )

"""The cores and memory that this process may use: in a container, less than it sees."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    cores: list[float] = [len(os.sched_getaffinity(0))]
    for group in _groups("cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            if quota := _numbers(group, files):
                cores.append(quota[0] / quota[1])
    return max(1, math.floor(min(cores)))


def usable_memory() -> int:
    """Return the bytes that are left for trials."""
    limits = [
        limit - psutil.Process().memory_info().rss
        for group in _groups("memory")
        for file in ("memory.max", "memory.limit_in_bytes")
        for limit in _numbers(group, [file])
    ]
    return min([psutil.virtual_memory().available, *limits])


def _groups(controller: str) -> Iterator[Path]:
    """Yield this process's control groups and all above them, of version 2 and of version 1."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from (CGROUPS / controllers / group for group in (own, *own.parents))


def _numbers(group: Path, files: list[str]) -> list[int]:
    """Return nothing where no limit is set, which reads as `max` or -1."""
    with suppress(OSError):
        words = [word for file in files for word in (group / file).read_text().split()]
        if all(word.isdecimal() for word in words):
            return list(map(int, words))
    return []

"""Timing functions and commands."""

import ctypes
import json
import mmap
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from fbod.batching.pixels import Pixels

COMMAND = [sys.executable, "-P", "-m", "search"]
RELEASE = "b839039"


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


@dataclass(frozen=True)
class Run:
    started: float  # clock time
    seconds: float
    memory: np.ndarray  # rows of a clock time and the MB of its own process, mapped files aside

    @property
    def driver_mb(self) -> float:
        return float(self.memory[:, 1].max())


def run_command(*arguments: object, status: int = 0) -> Run:
    started, samples = time.time(), []
    process = psutil.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while True:
        memory = process.memory_info()
        samples.append((time.time(), (memory.rss - memory.shared) / 1e6))
        try:
            _, errors = process.communicate(timeout=1)
            break
        except subprocess.TimeoutExpired:
            continue
    if process.returncode != status:
        raise RuntimeError(errors.decode())
    return Run(started, time.time() - started, np.array(samples))


def write_experiment(path: Path, **sections: object) -> Path:
    path.write_text(json.dumps(sections, default=str))
    return path


def forget(pixels: Pixels) -> None:
    """Drop cached frames from memory, so that they come from the disk again."""
    for block, path in zip(pixels.blocks, pixels.paths, strict=True):
        address, length = ctypes.c_void_p(block.ctypes.data), ctypes.c_size_t(block.nbytes)
        ctypes.CDLL(None).madvise(address, length, mmap.MADV_DONTNEED)
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def released(work: Path) -> dict[str, str]:
    """Return an environment in which Python finds release 0.3.0, from this repository's history."""
    (folder := work / "release").mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return os.environ | {"PYTHONPATH": str(folder), "FBOD_SEARCH_CACHE": str(folder / "cache")}

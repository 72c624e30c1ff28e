"""Timing functions and commands."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

COMMAND = [sys.executable, "-P", "-m", "search"]


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


@dataclass(frozen=True)
class Run:
    started: float  # clock time
    seconds: float
    driver_mb: float  # the most that the command's own process held, mapped files aside


def run_command(*arguments: object, status: int = 0) -> Run:
    started, peak = time.time(), 0
    process = psutil.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while True:
        memory = process.memory_info()
        peak = max(peak, memory.rss - memory.shared)
        try:
            _, errors = process.communicate(timeout=1)
            break
        except subprocess.TimeoutExpired:
            continue
    if process.returncode != status:
        raise RuntimeError(errors.decode())
    return Run(started, time.time() - started, peak / 1e6)


def write_experiment(path: Path, **sections: object) -> Path:
    path.write_text(json.dumps(sections, default=str))
    return path

"""Running a network's functions on a GPU as captured graphs, and on a CPU as they are."""

import ctypes
import platform
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

WARM_UP_CALLS = 2  # cuDNN chooses its kernels in these, and the compiler runs
CALLS_IN_FLIGHT = 4
MALLOC_OPTIONS = {-1: 2**29, -2: 2**26, -3: 2**25}  # M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Lane:
    """Calls functions of tensors and plain values. This one is for a CPU."""

    def call(self, function: Callable[..., Any], *arguments: Any, capture: bool = True) -> Any:
        """Return `function(*arguments)`: a tensor or None. Read it only after `wait`."""
        return function(*arguments)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Run the block after what was called before it."""
        yield

    def wait(self) -> None:
        """Return when every call has finished."""


class GpuLane(Lane):
    """A CUDA stream of its own, on which each function and shape is captured once and replayed.

    Peers on their own lanes overlap with each other, and with the feeding of the next batch.
    """

    def __init__(self, device: torch.device, capture: bool) -> None:
        # Shapes are fixed, so cuDNN's search for the fastest kernels runs once.
        torch.backends.cudnn.benchmark = not torch.backends.cudnn.deterministic
        self._device, self._capture = device, capture
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._calls: Counter[tuple] = Counter()
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Any], Tensor | None]] = {}
        self._in_flight: deque[torch.cuda.Event] = deque()

    def call(self, function: Callable[..., Any], *arguments: Any, capture: bool = True) -> Any:
        key = (function.__name__, *(a.shape if isinstance(a, Tensor) else a for a in arguments))
        self._calls[key] += capture
        with self.entered():
            for argument in arguments:
                if isinstance(argument, Tensor):
                    argument.record_stream(self._stream)
            if self._capture and capture and self._calls[key] > WARM_UP_CALLS:
                result = self._replay(key, function, arguments)
            else:
                result = function(*arguments)
        # Without a bound the host would run ahead, holding a whole epoch of batches.
        self._in_flight.append(self._stream.record_event())
        if len(self._in_flight) > CALLS_IN_FLIGHT:
            self._in_flight.popleft().synchronize()
        return result

    @contextmanager
    def entered(self) -> Iterator[None]:
        self._stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(self._stream):
            yield

    def wait(self) -> None:
        self._stream.synchronize()

    def _replay(self, key: tuple, function: Callable[..., Any], arguments: tuple) -> Tensor | None:
        if key not in self._graphs:
            inputs = [a.clone() if isinstance(a, Tensor) else a for a in arguments]
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(
                graph, self._pool, self._stream, capture_error_mode="thread_local"
            ):
                output = function(*inputs)
            self._graphs[key] = graph, inputs, output
        graph, inputs, output = self._graphs[key]
        for fixed, argument in zip(inputs, arguments, strict=True):
            if isinstance(fixed, Tensor):
                fixed.copy_(argument)
        graph.replay()
        return None if output is None else output.clone()


def make_lane(device: torch.device, capture: bool) -> Lane:
    _keep_freed_memory()
    return GpuLane(device, capture) if device.type == "cuda" else Lane()


@cache
def _keep_freed_memory() -> None:
    """glibc gives each large tensor back, and faulting it in again can double a pass's time."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

"""Running a network's functions on a GPU as captured graphs, and on a CPU as they are."""

import gc
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor

from fbod.runtime.threads import repeating

WARM_UP_CALLS = 2  # cuDNN chooses its kernels in these, and the compiler runs
CALLS_IN_FLIGHT = 4
MAX_GRAPHS = 12  # in an executor; a trial needs about five


class Executor:
    """Calls functions of tensors and plain values. This one is for a CPU."""

    activity = 0  # rises with every call or wait of any executor, so that a stall can be seen

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        capture: bool = True,
        continues: bool = False,
    ) -> Any:
        """Return `function(*arguments)`: a tensor or None. Read it only after `wait`.

        A call that `continues` the one before reads tensors which that one left behind.
        """
        Executor.activity += 1
        return function(*arguments)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Run the block after what was called before it."""
        yield

    def wait(self) -> None:
        """Return when every call has finished."""
        Executor.activity += 1


class GpuExecutor(Executor):
    """A CUDA stream of its own, on which each function and shape is captured once and replayed.

    Peers with their own executors overlap with each other, and with the feeding of the next batch.
    """

    def __init__(self, device: torch.device, capture: bool) -> None:
        self._device, self._capture = device, capture
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._calls: Counter[tuple] = Counter()
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Any], Tensor | None]] = {}
        self._in_flight: deque[torch.cuda.Event] = deque()
        self._last_key: tuple = ()

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        capture: bool = True,
        continues: bool = False,
    ) -> Any:
        Executor.activity += 1
        key = (function.__name__, *(a.shape if isinstance(a, Tensor) else a for a in arguments))
        if continues:  # its graph reads the memory of the one graph that it was captured after
            key += self._last_key
        elif key not in self._graphs and len(self._graphs) >= MAX_GRAPHS:
            self._drop_graphs()
        self._last_key = key
        if capture:
            self._calls[key] += 1
        with self.entered(), _fastest_kernels():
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
        super().wait()
        self._stream.synchronize()

    def _drop_graphs(self) -> None:
        """All at once, as they share a pool. Those still in use are captured again."""
        self.wait()
        self._graphs.clear()
        self._pool = torch.cuda.graph_pool_handle()

    def _replay(self, key: tuple, function: Callable[..., Any], arguments: tuple) -> Tensor | None:
        if key not in self._graphs:
            inputs = [a.clone() if isinstance(a, Tensor) else a for a in arguments]
            graph = torch.cuda.CUDAGraph()
            with (
                _without_collecting(),
                torch.cuda.graph(
                    graph, self._pool, self._stream, capture_error_mode="thread_local"
                ),
            ):
                output = function(*inputs)
            self._graphs[key] = graph, inputs, output
        graph, inputs, output = self._graphs[key]
        for fixed, argument in zip(inputs, arguments, strict=True):
            if isinstance(fixed, Tensor):
                fixed.copy_(argument)
        graph.replay()
        return None if output is None else output.clone()


@contextmanager
def _fastest_kernels() -> Iterator[None]:
    """Shapes are fixed, so cuDNN's search for them runs once."""
    cudnn = torch.backends.cudnn
    before, cudnn.benchmark = cudnn.benchmark, not cudnn.deterministic
    try:
        yield
    finally:
        cudnn.benchmark = before


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Freeing an old learner's graph during a capture would spoil the capture."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def make_executor(device: torch.device, capture: bool) -> Executor:
    return GpuExecutor(device, capture) if device.type == "cuda" else Executor()


def busy() -> AbstractContextManager[None]:
    """Count a block of other work, such as decoding, as activity."""

    def note() -> None:
        Executor.activity += 1

    return repeating(note, 0.5)

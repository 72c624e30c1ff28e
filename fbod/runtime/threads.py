"""Keeping all cores busy outside training: decoding ahead, and a batch for each thread."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch

PREFETCHED = 8
MAX_WORKERS = 8


def parallel_map[Item, Result](
    function: Callable[[Item], list[Result]], batches: Iterable[Item], device: torch.device
) -> Iterator[Result]:
    """Yield the results in order. On a CPU this is much faster than all threads on one batch."""
    threads = torch.get_num_threads()
    workers = min(threads, MAX_WORKERS) if device.type == "cpu" else 1
    if workers == 1:
        yield from chain.from_iterable(map(function, batches))
        return
    pending: deque[Future[list[Result]]] = deque()
    try:
        with ThreadPoolExecutor(workers, "", _use_threads, (threads // workers,)) as pool:
            for batch in batches:
                pending.append(pool.submit(function, batch))
                while len(pending) > 2 * workers or (pending and pending[0].done()):
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
    finally:
        torch.set_num_threads(threads)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # a thread's first call resets its count to the process's
    torch.set_num_threads(count)


def prefetched[Item](*sources: Iterable[Item]) -> Generator[Item]:
    """Produce each source's items on a thread, a few ahead: decoding and the network overlap."""
    ahead: queue.Queue[tuple[str, Any]] = queue.Queue(PREFETCHED + len(sources))
    abandoned = threading.Event()

    def produce(items: Iterable[Item]) -> None:
        try:
            for item in items:
                ahead.put(("item", item))
                if abandoned.is_set():
                    return
            ahead.put(("end", None))
        except Exception as error:
            ahead.put(("error", error))

    producers = [threading.Thread(target=produce, args=[s], daemon=True) for s in sources]
    for producer in producers:
        producer.start()
    try:
        for _ in producers:
            while (message := ahead.get())[0] == "item":
                yield message[1]
            if message[0] == "error":
                raise message[1]
    finally:
        abandoned.set()
        while not ahead.empty():
            ahead.get_nowait()
        for producer in producers:
            producer.join(timeout=2)  # a stalled stream may never give another frame


def side_by_side[Item](sources: Sequence[Iterable[Item]]) -> Iterator[Item]:
    """Produce each source's items on its own share of torch's threads."""
    threads = torch.get_num_threads()

    def on_a_share(items: Iterable[Item]) -> Iterator[Item]:
        _use_threads(max(1, threads // len(sources)))
        yield from items

    try:
        yield from prefetched(*map(on_a_share, sources))
    finally:
        torch.set_num_threads(threads)


@contextmanager
def repeating(
    action: Callable[[], None], seconds: float, also_at_the_end: bool = True
) -> Iterator[None]:
    """Call `action` on another thread every so often during the block."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(seconds):
            action()

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        if also_at_the_end:
            action()

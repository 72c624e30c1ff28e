"""Helper processes that do not outlive a parent that was killed."""

import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor


def process_pool(workers: int, start_method: str) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(workers, multiprocessing.get_context(start_method), _follow_parent)


def _follow_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

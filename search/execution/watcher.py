"""A thread that keeps MLflow and the progress display up to date, so that no trial waits."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from search.execution.planner import Planner
from search.execution.progress import ProgressDisplay
from search.folder import SearchFolder
from search.manifest import Manifest

if TYPE_CHECKING:
    from search.execution.tracking import Tracker

REFRESH_SECONDS = 1.0
REFRESHES_PER_SYNC = 5


class Watcher:
    def __init__(
        self, planner: Planner, folder: SearchFolder, manifest: Manifest, uri: str | None
    ) -> None:
        self._planner, self._folder, self._manifest, self._uri = planner, folder, manifest, uri
        self._tracker: Tracker | None = None
        self.fault: Exception | None = None  # why MLflow is behind the folder, if it is

    @contextmanager
    def watching(self, display: ProgressDisplay) -> Iterator[None]:
        stop = threading.Event()

        def repeat(action: Callable[[], None], seconds: float) -> None:
            while not stop.wait(seconds):
                action()

        def refresh() -> None:
            results, running = dict(self._planner.results), set(self._planner.running)
            display.update(dict(self._planner.jobs), results, running)

        actions = (refresh, REFRESH_SECONDS), (self.sync, REFRESH_SECONDS * REFRESHES_PER_SYNC)
        threads = [threading.Thread(target=repeat, args=action) for action in actions]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()
            refresh()
            self.sync()
            self._track(lambda tracker: tracker.close())

    def sync(self) -> None:
        results, running = dict(self._planner.results), set(self._planner.running)

        def sync_all(tracker: "Tracker") -> None:
            for name, job in list(self._planner.jobs.items()):
                if name in results or name in running:
                    tracker.sync(job, results.get(name))

        self._track(sync_all)

    def attach(self, job: str, paths: list[Path]) -> None:
        for path in paths:
            self._track(lambda tracker: tracker.attach(job, path))  # noqa: B023

    def _track(self, action: Callable[["Tracker"], None]) -> None:
        from search.execution.tracking import Tracker  # seconds to import, so done on this thread

        try:
            self._tracker = self._tracker or Tracker(self._folder, self._manifest, self._uri)
            action(self._tracker)
            self.fault = None
        except Exception as error:  # the folder has it all, and the next sync catches up
            self._tracker, self.fault = None, error

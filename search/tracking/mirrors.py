"""A thread that keeps MLflow and Optuna's storage up to date, so that no trial waits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fbod.runtime.threads import repeating
from search.config.experiment import Experiment
from search.planning.queue import JobQueue
from search.store.folder import SearchFolder
from search.store.jobs import is_short
from search.store.manifest import Manifest
from search.tracking.database import repair_database
from search.tracking.optuna_studies import Studies

if TYPE_CHECKING:
    from search.tracking.mlflow_runs import Tracker

SYNC_SECONDS = 5.0


class Mirror[Store]:
    """A store that may be down. The folder has it all, and a later use catches up."""

    def __init__(self, name: str, connect: Callable[[], Store]) -> None:
        self.name, self._connect = name, connect
        self._store: Store | None = None
        self.fault: Exception | None = None  # why it is behind the folder, if it is

    def use(self, action: Callable[[Store], None], catches_up: bool = False) -> None:
        if self.fault and not catches_up:
            return
        try:
            self._store = self._store or self._connect()
            action(self._store)
            self.fault = None
        except Exception as error:
            self._store, self.fault = None, error


class Mirrors:
    def __init__(
        self, queue: JobQueue, folder: SearchFolder, manifest: Manifest, experiment: Experiment
    ) -> None:
        repair_once = cache(repair_database)  # MLflow keeps the file open from then on

        def tracker() -> "Tracker":
            from search.tracking.mlflow_runs import Tracker  # seconds to import, so on this thread

            if experiment.tracking.uri is None:
                repair_once(folder)
            return Tracker(folder, manifest, experiment.tracking.uri)

        self._queue, self._mlflow = queue, Mirror("MLflow", tracker)
        self._all: list[Mirror] = [self._mlflow]
        if url := experiment.search.storage:
            optuna = Mirror("Optuna's storage", lambda: Studies(manifest, experiment, url))
            self._all.append(optuna)

    @property
    def behind(self) -> list[Mirror]:
        return [mirror for mirror in self._all if mirror.fault]

    @contextmanager
    def syncing(self) -> Iterator[None]:
        try:
            with repeating(self._sync, SYNC_SECONDS):
                yield
        finally:
            self._mlflow.use(lambda tracker: tracker.close())

    def crown(self, job: str, paths: list[Path]) -> None:
        self._mlflow.use(lambda tracker: tracker.crown(job, paths))

    def _sync(self) -> None:
        results, running = dict(self._queue.results), set(self._queue.running)

        def sync_all(store: Any) -> None:
            for name, job in list(self._queue.jobs.items()):
                if (name in results or name in running) and not is_short(job):
                    store.sync(job, results.get(name))

        for mirror in self._all:
            mirror.use(sync_all, catches_up=True)

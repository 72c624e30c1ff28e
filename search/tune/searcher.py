"""Handing the planner's jobs to Ray Tune, whose workers stay alive from one job to the next."""

import errno
import logging
import os
import signal
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from search.planning.planner import Planner
from search.store.jobs import Job
from search.tune import cluster
from search.worker.state import SearchContext
from search.worker.worker import Worker
from strategies.errors import InputError

LONGEST_WAIT_SECONDS = 30


@dataclass(frozen=True)
class Wait:
    """Occupies a worker until a running job ends. Tune would stop an idle one."""

    results: list[Path]

    def run(self) -> None:
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while time.monotonic() < deadline and not any(path.exists() for path in self.results):
            time.sleep(0.02)


class Envelope:
    """Keeps Tune from taking a job apart as though it were a search space."""

    def __init__(self, content: Job | Wait) -> None:
        self.content = content

    def __repr__(self) -> str:
        return "job"


class JobRunner(tune.Trainable):
    def setup(self, config: dict[str, Any], context: SearchContext) -> None:  # type: ignore[override]
        # Ray's handler raises SystemExit, which would count as the running trial's own failure.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._worker = Worker(context)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        job = self.config["job"].content
        if isinstance(job, Wait):
            job.run()
            return {"done": True}
        full = self._worker.run(job)
        return {"done": True, "no_room_for": full, "warnings": self._worker.take_warnings()}


class PlannerSearcher(Searcher):
    def __init__(self, planner: Planner, context: SearchContext) -> None:
        super().__init__()
        self._planner, self._folder, self._resources = planner, context.folder, context.resources
        self._names: dict[str, str | None] = {}  # of the jobs that Tune has; a wait has none
        self.fault: Exception | None = None  # the search cannot go on: Tune would wrap or hide it

    def suggest(self, trial_id: str) -> Any:
        # After a node's death a job may be queued for a worker, which a new one must not take.
        if self._names and len(self._names) >= cluster.places(self._resources):
            return None
        try:
            job = None if self.fault else self._planner.start_next()
        except (OSError, InputError) as error:
            job, self.fault = None, error
        if job:
            self._names[trial_id] = job.name
            return {"job": Envelope(job)}
        if self.fault or not self._planner.queue.running:
            return Searcher.FINISHED
        results = [self._folder.result_file(name) for name in self._planner.queue.running]
        if any(path.exists() for path in results):
            return None  # Tune is about to say that one has ended, and there may be work again
        self._names[trial_id] = None
        return {"job": Envelope(Wait(results))}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        name = self._names.pop(trial_id, None)
        for warning in (result or {}).get("warnings", []):
            logging.getLogger("fbod").warning("%s", warning)
        try:
            if path := (result or {}).get("no_room_for"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
            if name:
                self._planner.queue.finish(name)
        except (OSError, InputError) as fault:
            self.fault = fault

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher for `Tuner.restore`, which a search never uses

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


def run_jobs(planner: Planner, context: SearchContext, scratch: Path) -> None:
    """Ray must be up, and every node must see `scratch`."""
    searcher, resources = PlannerSearcher(planner, context), context.resources
    with warnings.catch_warnings(action="ignore"):
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        runner = tune.with_parameters(JobRunner, context=context)
        tune.Tuner(
            tune.with_resources(runner, {"cpu": resources.cpus, "gpu": resources.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                max_concurrent_trials=resources.slots,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="search",
                storage_path=str(scratch),
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if searcher.fault:
        raise searcher.fault

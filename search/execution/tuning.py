"""Handing the planner's jobs to Ray Tune, whose workers stay alive from one job to the next."""

import logging
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from search.execution.local_ray import local_ray
from search.execution.machine import Share
from search.execution.planner import Planner
from search.execution.worker import Assignment, Worker
from search.jobs import Job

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
    def setup(self, config: dict[str, Any], assignment: Assignment) -> None:  # type: ignore[override]
        self._worker = Worker(assignment)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        job = self.config["job"].content
        job.run() if isinstance(job, Wait) else self._worker.run(job)
        return {"done": True}


class PlannerSearcher(Searcher):
    def __init__(self, planner: Planner, assignment: Assignment) -> None:
        super().__init__()
        self._planner, self._folder = planner, assignment.folder
        self._names: dict[str, str] = {}

    def suggest(self, trial_id: str) -> Any:
        if job := self._planner.start_next():
            self._names[trial_id] = job.name
            return {"job": Envelope(job)}
        if not self._planner.running:
            return Searcher.FINISHED
        results = [self._folder.result_file(name) for name in self._planner.running]
        # If one has just ended, Tune is about to say so, and there may be work again.
        return None if any(path.exists() for path in results) else {"job": Envelope(Wait(results))}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if trial_id in self._names:
            self._planner.finish(self._names.pop(trial_id))

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher for `Tuner.restore`, which a search never uses

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


def run_jobs(planner: Planner, assignment: Assignment, share: Share) -> None:
    with local_ray(share) as scratch, warnings.catch_warnings(action="ignore"):
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        runner = tune.with_parameters(JobRunner, assignment=assignment)
        tune.Tuner(
            tune.with_resources(runner, {"cpu": share.cpus, "gpu": share.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=PlannerSearcher(planner, assignment),
                num_samples=-1,
                max_concurrent_trials=share.slots,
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

"""The one progress display: a bar in a terminal, and a line per trial anywhere else."""

import time
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from search.execution.planner import Planner
from search.execution.workload import cost, trainings
from search.folder import SearchFolder
from search.jobs import Job, PriorJob, Result, TrialJob
from search.wording import duration


class ProgressDisplay:
    def __init__(
        self, console: Console, planner: Planner, folder: SearchFolder, metric: str
    ) -> None:
        self._console, self._planner, self._folder, self._metric = console, planner, folder, metric
        self._announced = set(planner.results)
        self._first_sight: tuple[float, float] | None = None  # when work first moved, and how far
        self._done_at_start: float | None = None
        text = TextColumn("{task.description}", markup=False)
        self._bar = Progress(
            BarColumn(24),
            TaskProgressColumn(),
            text,
            console=console,
            auto_refresh=False,
            transient=True,
            disable=not console.is_terminal,
        )
        self._task = self._bar.add_task("starting")

    def __enter__(self) -> "ProgressDisplay":
        self._bar.start()
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def update(self, jobs: dict[str, Job], results: dict[str, Result], running: set[str]) -> None:
        more_trials, more_cost = self._planner.workload.unplanned(jobs.values())
        total = more_cost + sum(map(cost, jobs.values()))
        done = sum(cost(jobs[name]) for name in results)
        done += sum(self._partly_done(jobs[name]) for name in running - results.keys())
        trials = [job for job in jobs.values() if isinstance(job, TrialJob)]
        finished = [job for job in trials if job.name in results]
        status = f"{len(finished)}/{len(trials) + more_trials} trials{self._time_left(done, total)}"

        for job in finished:
            result = results[job.name]
            if job.name not in self._announced and (self._bar.disable or result.error):
                self._console.print(f"{job.title}: {self._outcome(result)} ({status})")
            self._announced.add(job.name)
        now = ", ".join(sorted(jobs[name].title for name in running)[:2])
        description = f"{status} · {now}" if now else status
        self._bar.update(
            self._task, completed=done, total=total, description=description, refresh=True
        )

    def _partly_done(self, job: Job) -> float:
        if isinstance(job, PriorJob):
            epochs = job.epochs
        else:
            epochs = job.trial.setting.recipe.epochs * trainings(job.trial.setting)
        return cost(job) * len(self._folder.curve(job.name)) / (epochs + 1)

    def _time_left(self, done: float, total: float) -> str:
        if self._done_at_start is None:
            self._done_at_start = done
        if self._first_sight is None and done > self._done_at_start:
            self._first_sight = time.monotonic(), done
        if self._first_sight is None or not self._first_sight[1] < done < total:
            return ""
        pace = (time.monotonic() - self._first_sight[0]) / (done - self._first_sight[1])
        return f", about {duration((total - done) * pace)} left"

    def _outcome(self, result: Result) -> str:
        if result.status == "failed":
            return f"{result.outcome}: {result.error}"
        pruned = "pruned at " * (result.status == "pruned")
        area = f", area {result.merit(self._metric):.3f}" * bool(result.cycles)
        return f"{pruned}{self._metric} {result.mean('selection', self._metric):.3f}{area}"

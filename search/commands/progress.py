"""The one progress display: a bar in a terminal, and a line per trial anywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from fbod.runtime.threads import repeating
from search.planning.planner import Planner
from search.store.folder import SearchFolder
from search.store.jobs import Job, Result, TrialJob
from search.wording import duration


class ProgressDisplay:
    def __init__(
        self, console: Console, planner: Planner, folder: SearchFolder, metric: str
    ) -> None:
        self._console, self._planner, self._folder, self._metric = console, planner, folder, metric
        self._announced = set(planner.queue.results)
        self._first_progress: tuple[float, float] | None = (
            None  # when work first moved, and how far
        )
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

    @contextmanager
    def showing(self) -> Iterator[None]:
        # Stopping a bar that is disabled would print an empty line.
        with nullcontext() if self._bar.disable else self._bar, repeating(self._update, 1.0):
            yield

    def _update(self) -> None:
        # Copies, as the planner goes on meanwhile.
        queue, cost = self._planner.queue, self._planner.workload.cost
        results, running, jobs = dict(queue.results), set(queue.running), dict(queue.jobs)
        trial_jobs = [job for job in jobs.values() if isinstance(job, TrialJob)]
        trials = {job.trial.number: job.trial for job in trial_jobs}.values()
        more_trials, more_cost = self._planner.workload.unplanned(trials)
        total = more_cost + sum(map(cost, jobs.values()))
        done = sum(cost(jobs[name]) for name in results)
        done += sum(self._partly_done(jobs[name]) for name in running - results.keys())
        finished = [job for job in trial_jobs if job.name in results and not job.short]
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
        return (
            self._planner.workload.cost(job) * len(self._folder.curve(job.name)) / (job.epochs + 1)
        )

    def _time_left(self, done: float, total: float) -> str:
        if self._done_at_start is None:
            self._done_at_start = done
        if self._first_progress is None and done > self._done_at_start:
            self._first_progress = time.monotonic(), done
        if self._first_progress is None or not self._first_progress[1] < done < total:
            return ""
        pace = (time.monotonic() - self._first_progress[0]) / (done - self._first_progress[1])
        return f", about {duration((total - done) * pace)} left"

    def _outcome(self, result: Result) -> str:
        if result.status == "failed":
            return f"{result.outcome}: {result.error}"
        pruned = "pruned at " if result.status == "pruned" else ""
        area = f", area {result.merit(self._metric):.3f}" if result.cycles else ""
        return f"{pruned}{self._metric} {result.mean('selection', self._metric):.3f}{area}"

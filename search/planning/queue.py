"""The jobs that have been asked for: which can start, and what to do when one ends or dies."""

import logging
from collections import Counter
from collections.abc import Iterator

from search.planning.retention import WeightRetention
from search.store.folder import SearchFolder
from search.store.jobs import Job, Result, TrialJob
from search.worker.stalls import stall_in

# In one epoch. A stall may be a machine that slept, so even that gets a second attempt.
MAX_ATTEMPTS, STALLED_ATTEMPTS = 3, 2

log = logging.getLogger("fbod")


class JobQueue:
    def __init__(self, folder: SearchFolder, retention: WeightRetention) -> None:
        self._folder, self._retention = folder, retention
        self._attempts: Counter[tuple[str, int]] = Counter()
        self._waiting: list[TrialJob] = []
        self.jobs: dict[str, Job] = {}  # every job known so far, by name
        self.results: dict[str, Result] = {}
        self.running: set[str] = set()

    @property
    def queued(self) -> int:
        return sum(job.name not in self.running for job in self._waiting)

    def add(self, trial_job: TrialJob) -> None:
        """Ask for it and its priors. What the folder has of them is taken up."""
        for job in trial_job.with_needs:
            if job.name not in self.jobs:
                self.jobs[job.name] = job
                self._start_over_if_damaged(job)
                result = self._folder.result(job.name)
                if result and result.retryable:
                    self._folder.result_file(job.name).unlink()
                elif result:
                    self._folder.remove_checkpoints(job.name)  # in case it was killed just then
                    self._enter(job, result)
        if trial_job.name not in self.results:
            self._waiting.append(trial_job)
            self._require_priors(trial_job)

    def has(self, name: str) -> bool:
        """Whether an earlier run has ended that job."""
        return self._folder.is_over(name)

    def end(self, job: Job, result: Result) -> None:
        """Give a job its result without running it."""
        self.jobs.setdefault(job.name, job)
        self._folder.write_result(job.name, result)
        self._enter(job, result)

    def finish(self, name: str) -> None:
        """Take note that a job's worker has returned, or has died."""
        result = self._folder.result(name)
        if result and not result.retryable:
            self._enter(self.jobs[name], result)
        else:
            self._retry_or_fail(self.jobs[name], result)
        self.running.remove(name)
        self.tidy()

    def ready(self) -> Iterator[Job]:
        for trial_job in self._waiting:
            for job in trial_job.with_needs:
                if job.name in self.results or job.name in self.running:
                    continue
                needs = [self.results.get(need.name) for need in job.needs]
                failed = next((need for need in needs if need and need.status == "failed"), None)
                if failed:
                    cause = f"Its prior failed: {failed.error}"
                    self.end(job, Result("failed", error=cause, retryable=failed.retryable))
                elif all(needs):
                    yield job
        self._waiting = [job for job in self._waiting if job.name not in self.results]

    def _require_priors(self, job: TrialJob) -> None:
        """A prior is trained again if its weights were tidied away, or are damaged."""
        for prior in job.needs:
            result = self.results.get(prior.name)
            if result and result.status == "complete":
                if prior.spec in job.plan.priors and not self._folder.has_weights(prior):
                    self.start_over(prior)
                self._start_over_if_damaged(prior)

    def _start_over_if_damaged(self, job: Job) -> None:
        if damaged := self._folder.damaged_file(job):
            log.warning("%s is missing or damaged, so %s is trained again.", damaged, job.title)
            self.start_over(job)

    def start_over(self, job: Job) -> None:
        self._folder.start_over(job.name)
        self.results.pop(job.name, None)

    def _enter(self, job: Job, result: Result) -> None:
        self.results[job.name] = result
        self._retention.add(job, result)

    def tidy(self) -> None:
        self._retention.tidy(job for job in self._waiting if job.name not in self.results)

    def _retry_or_fail(self, job: Job, result: Result | None) -> None:
        """The machine let it down, or it stalled. A new worker goes on, unless that recurs."""
        cause = result.error if result else "Its worker died, perhaps for lack of memory."
        stall = None if result else stall_in(self._folder.stall_file(job.name))
        cause, own_fault = stall or (cause, False)
        if stall:
            self._folder.stall_file(job.name).replace(self._folder.error_file(job.name))
        self._folder.result_file(job.name).unlink(missing_ok=True)
        self._start_over_if_damaged(job)
        # By epoch: a long job that keeps moving on may lose its machine many times.
        self._attempts[attempt := (job.name, len(self._folder.curve(job.name)))] += 1
        if self._attempts[attempt] >= (STALLED_ATTEMPTS if stall else MAX_ATTEMPTS):
            self.end(job, Result("failed", error=cause, retryable=not own_fault))
            return
        log.warning("%s: %s. Trying again.", job.title, cause.rstrip("."))
        for waiting in self._waiting:
            if job.name in (each.name for each in waiting.with_needs):
                self._require_priors(waiting)

"""What to run next: priors before their trials, the search before its confirmation."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from search.config.experiment import Experiment
from search.execution.workload import Workload
from search.folder import SearchFolder
from search.jobs import Job, Result, Stage, Trial, TrialJob
from search.results.standings import standings
from search.sampling import Sampler
from search.setting import Setting

MAX_ATTEMPTS = 3  # of a job whose worker dies


class Planner:
    def __init__(
        self, experiment: Experiment, folder: SearchFolder, graded: bool, slots: int
    ) -> None:
        self._search, self._folder, self._graded, self._slots = (
            experiment.search,
            folder,
            graded,
            slots,
        )
        self._samplers = {e.label: Sampler(e, experiment.search) for e in experiment.entries}
        self._wanted = {label: sampler.trials for label, sampler in self._samplers.items()}
        self._attempts: Counter[str] = Counter()
        self._trials = folder.trials()
        self._waiting: list[TrialJob] = []
        self._confirming = False
        self.jobs: dict[str, Job] = {}  # every job known so far, by name
        self.results: dict[str, Result] = {}
        self.running: set[str] = set()
        self.workload = Workload(experiment, self._wanted, graded)
        for trial in self._trials:
            if trial.label in self._samplers:
                self._enlist(trial)
        self._spent_before = sum(result.seconds for result in self.results.values()) / slots
        self._started = time.monotonic()

    def has_work(self) -> bool:
        return bool(self.running or self._next())

    def start_next(self) -> Job | None:
        """Return a job that can start now, if there is one, and count it as running."""
        job = self._next()
        if job is None:
            return None
        self.running.add(job.name)
        if isinstance(job, TrialJob) and self._search.prune and job.trial.stage == "search":
            return replace(job, rivals=self._rivals(job.trial))
        return job

    def finish(self, name: str) -> None:
        """Take note that a job's worker has returned, or has died."""
        self._attempts[name] += 1
        if result := self._folder.result(name):
            self.results[name] = result
        elif self._attempts[name] >= MAX_ATTEMPTS:
            self._fail(name, "Its worker kept dying, perhaps for lack of memory.", passing=True)
        self.running.remove(name)

    def _next(self) -> Job | None:
        while True:
            if job := next(self._ready_jobs(), None):
                return job
            # A few trials may wait for priors, so that other priors fill the free workers.
            queued = sum(job.name not in self.running for job in self._waiting)
            if queued >= self._slots or not (
                self._add_search_trial() or self._add_confirm_trials()
            ):
                return None

    def _ready_jobs(self) -> Iterator[Job]:
        for trial_job in self._waiting:
            for job in trial_job.with_needs:
                if job.name in self.results or job.name in self.running:
                    continue
                needs = [self.results.get(need.name) for need in job.needs]
                if failed := next(
                    (need for need in needs if need and need.status == "failed"), None
                ):
                    self._fail(job.name, f"Its prior failed: {failed.error}", failed.passing)
                elif all(needs):
                    yield job
        self._waiting = [job for job in self._waiting if job.name not in self.results]

    def _add_search_trial(self) -> bool:
        """Give the entry with the fewest trials another. Return whether there was one to give."""
        counts = Counter(trial.label for trial in self._trials if trial.stage == "search")
        open_labels = [label for label, wanted in self._wanted.items() if counts[label] < wanted]
        if self._confirming or not open_labels:
            return False
        label = min(open_labels, key=counts.__getitem__)
        history = [(t, self.results.get(t.name)) for t in self._search_trials(label)]
        setting = (
            None if history and self._out_of_time() else self._samplers[label].propose(history)
        )
        if setting is None:
            self._wanted[label] = len(history)
        else:
            self._add(label, "search", self._search.seed, setting)
        return True

    def _add_confirm_trials(self) -> bool:
        """Once the whole search is over, rerun each entry's best setting on the fresh seeds."""
        if self._confirming or any(job.trial.stage == "search" for job in self._waiting):
            return False
        self._confirming = True
        finished = [(t, self.results[t.name]) for t in self._trials if t.name in self.results]
        entries = standings(list(self._samplers), finished, self._search)
        existing = [(t.label, t.seed, t.setting) for t in self._trials if t.stage == "confirm"]
        for seed in self._search.confirm_seeds:
            for entry in entries:
                if (entry.label, seed, entry.best[0].setting) not in existing:
                    self._add(entry.label, "confirm", seed, entry.best[0].setting)
        return True

    def _add(self, label: str, stage: Stage, seed: int, setting: Setting) -> None:
        number = self._trials[-1].number + 1 if self._trials else 0
        trial = Trial.of(number, label, stage, seed, setting)
        self._folder.add_trial(trial)
        self._trials.append(trial)
        self._enlist(trial)

    def _enlist(self, trial: Trial) -> None:
        trial_job = TrialJob.of(trial, self._graded)
        for job in trial_job.with_needs:
            if job.name not in self.jobs:
                result = self._folder.result(job.name)
                if result and result.passing:
                    self._folder.result_file(job.name).unlink()
                elif result:
                    self.results[job.name] = result
                self.jobs[job.name] = job
        if trial.name not in self.results:
            self._waiting.append(trial_job)

    def _fail(self, name: str, cause: str, passing: bool) -> None:
        self.results[name] = Result("failed", error=cause, passing=passing)
        self._folder.write_result(name, self.results[name])

    def _search_trials(self, label: str) -> list[Trial]:
        return [trial for trial in self._trials if trial.label == label and trial.stage == "search"]

    def _rivals(self, trial: Trial) -> tuple[str, ...]:
        """Earlier trials of equal length: at one epoch, a longer schedule has not got as far."""
        return tuple(
            rival.name
            for rival in self._search_trials(trial.label)
            if rival.number < trial.number
            and rival.setting.recipe.epochs == trial.setting.recipe.epochs
        )

    def _out_of_time(self) -> bool:
        """Whether the budget has no room for another trial besides the confirmation."""
        if self._search.time_budget is None:
            return False
        spent = self._spent_before + time.monotonic() - self._started
        reserved = self.workload.confirmation_seconds(self.jobs, self.results) / self._slots
        return spent + reserved >= self._search.time_budget

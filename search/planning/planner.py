"""What to run next: priors before their trials, the search before its confirmation."""

import logging
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from fbod.storage.formats import is_whole, read_json, write_json
from search.config.experiment import Experiment
from search.config.setting import Setting
from search.planning.retention import WeightRetention
from search.planning.sampling import Sampler
from search.planning.workload import Workload
from search.results.standings import Standing, standings, winner
from search.store.data import SearchData
from search.store.folder import SearchFolder
from search.store.jobs import Job, Result, Trial, TrialJob, TrialStage
from search.worker.stalls import stall_in

# In one epoch. A stall may be a machine that slept, so even that gets a second attempt.
MAX_ATTEMPTS, STALLED_ATTEMPTS = 3, 2
# Trials that fail alike before any succeeds. Diverging may be down to the drawn settings alone.
ALIKE_FAILURES, ALIKE_DIVERGENCES = 3, 10

log = logging.getLogger("fbod")


class Planner:
    def __init__(
        self,
        experiment: Experiment,
        folder: SearchFolder,
        data: SearchData,
        slots: int,
        kept: Iterable[str] = (),
    ) -> None:
        self._search, self._folder = experiment.search, folder
        self._graded, self._slots = data.dataset.graded, slots
        self._samplers = {e.label: Sampler(e, experiment.search) for e in experiment.entries}
        self._wanted = {label: sampler.trials for label, sampler in self._samplers.items()}
        self._attempts: Counter[tuple[str, int]] = Counter()
        self._trials = folder.trials()
        self._waiting: list[TrialJob] = []
        self._confirming = False
        self.jobs: dict[str, Job] = {}  # every job known so far, by name
        self.results: dict[str, Result] = {}
        self.running: set[str] = set()
        self._retention = WeightRetention(folder, experiment.search, kept)
        self._any_succeeded, self._failures = False, list[str]()
        self.workload = Workload(experiment, self._wanted, data)
        for trial in self._trials:
            if trial.label in self._samplers:
                self._add_jobs(trial)
        self._require_the_winner()
        self._tidy()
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
        result = self._folder.result(name)
        if result and not result.retryable:
            self._enter(self.jobs[name], result)
        else:
            self._retry_or_fail(self.jobs[name], result)
        self.running.remove(name)
        self._tidy()

    @property
    def all_fail_alike(self) -> bool:
        """Whether every entry has been tried, and every trial so far has failed in the same way."""
        causes = set(self._failures)
        if self._any_succeeded or len(causes) != 1:
            return False
        enough = ALIKE_DIVERGENCES if "TrainingDiverged" in min(causes) else ALIKE_FAILURES
        tried = {trial.label for trial in self._trials if trial.name in self.results}
        return len(self._failures) >= enough and tried >= self._samplers.keys()

    def _next(self) -> Job | None:
        while not self.all_fail_alike:
            if job := next(self._ready_jobs(), None):
                return job
            # A few trials may wait for priors, so that other priors fill the free workers.
            queued = sum(job.name not in self.running for job in self._waiting)
            if queued >= self._slots or not (
                self._add_search_trial() or self._add_confirm_trials()
            ):
                break
        return None

    def _ready_jobs(self) -> Iterator[Job]:
        for trial_job in self._waiting:
            for job in trial_job.with_needs:
                if job.name in self.results or job.name in self.running:
                    continue
                needs = [self.results.get(need.name) for need in job.needs]
                failed = next((need for need in needs if need and need.status == "failed"), None)
                if failed:
                    self._fail(job.name, f"Its prior failed: {failed.error}", failed.retryable)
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
        entries = self._standings()
        existing = [(t.label, t.seed, t.setting) for t in self._trials if t.stage == "confirm"]
        for seed in self._search.confirm_seeds:
            for entry in entries:
                if (entry.label, seed, entry.best[0].setting) not in existing:
                    self._add(entry.label, "confirm", seed, entry.best[0].setting)
        return True

    def _add(self, label: str, stage: TrialStage, seed: int, setting: Setting) -> None:
        number = self._trials[-1].number + 1 if self._trials else 0
        trial = Trial.of(number, label, stage, seed, setting)
        self._folder.add_trial(trial)
        self._trials.append(trial)
        self._add_jobs(trial)

    def _add_jobs(self, trial: Trial) -> None:
        trial_job = TrialJob.of(trial, self._graded)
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
        if trial.name not in self.results:
            self._waiting.append(trial_job)
            self._require_priors(trial_job)

    def _require_priors(self, job: TrialJob) -> None:
        """A prior is trained again if its weights were tidied away, or are damaged."""
        for prior in job.needs:
            result = self.results.get(prior.name)
            if result and result.status == "complete":
                if prior.spec in job.plan.priors and not self._folder.has_weights(prior):
                    self._start_over(prior)
                self._start_over_if_damaged(prior)

    def _require_the_winner(self) -> None:
        if entries := self._standings():
            trial = winner(entries, self._search.ranking_metric)[0]
            if not self._folder.has_weights(job := TrialJob.of(trial, self._graded)):
                log.warning("%s has lost its weights, so it is trained again.", job.title)
                self._start_over(job)
                self._add_jobs(trial)

    def _start_over_if_damaged(self, job: Job) -> None:
        if damaged := self._folder.damaged_file(job):
            log.warning("%s is missing or damaged, so %s is trained again.", damaged, job.title)
            self._start_over(job)

    def _start_over(self, job: Job) -> None:
        self._folder.start_over(job.name)
        self.results.pop(job.name, None)

    def _standings(self) -> list[Standing]:
        finished = [(t, self.results[t.name]) for t in self._trials if t.name in self.results]
        return standings(list(self._samplers), finished, self._search)

    def _enter(self, job: Job, result: Result) -> None:
        self.results[job.name] = result
        self._retention.add(job, result)
        if isinstance(job, TrialJob) and result.status == "failed":
            self._failures.append(re.sub(r"\d+", "", result.error))
        elif isinstance(job, TrialJob):
            self._any_succeeded = True

    def _tidy(self) -> None:
        self._retention.tidy(job for job in self._waiting if job.name not in self.results)

    def _fail(self, name: str, cause: str, retryable: bool) -> None:
        result = Result("failed", error=cause, retryable=retryable)
        self._folder.write_result(name, result)
        self._enter(self.jobs[name], result)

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
            self._fail(job.name, cause, retryable=not own_fault)
            return
        log.warning("%s: %s. Trying again.", job.title, cause.rstrip("."))
        for waiting in self._waiting:
            if job.name in (each.name for each in waiting.with_needs):
                self._require_priors(waiting)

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
        budget, record = self._search.time_budget, self._folder.budget
        if budget is None:
            return False
        if is_whole(record) and budget <= read_json(record)["seconds"]:
            return True
        spent = self._spent_before + time.monotonic() - self._started
        reserved = self.workload.confirmation_seconds(self.jobs, self.results) / self._slots
        if spent + reserved >= budget:  # the next run would count less, as it omits starting up
            write_json(record, {"seconds": budget})
        return spent + reserved >= budget

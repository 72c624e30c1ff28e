"""What to run next: a job that is ready, or else one more of the first condition that has any."""

import re
import time
from dataclasses import replace
from itertools import count

from fbod.storage.formats import is_whole, read_json, write_json
from search.planning.agenda import Agenda
from search.planning.queue import JobQueue
from search.planning.retention import WeightRetention
from search.planning.workload import Workload
from search.store.conditions import Condition
from search.store.folder import SearchFolder
from search.store.jobs import Job, TrialJob
from search.store.manifest import Manifest

# Trials that fail alike before any succeeds. Diverging may be down to the drawn settings alone.
ALIKE_FAILURES, ALIKE_DIVERGENCES = 3, 10


class Planner:
    def __init__(
        self, conditions: list[Condition], manifest: Manifest, folder: SearchFolder, slots: int
    ) -> None:
        self._manifest, self._folder, self._slots = manifest, folder, slots
        self.queue = queue = JobQueue(folder, WeightRetention(folder, manifest))
        trials = folder.trials()
        numbers = count(trials[-1].number + 1 if trials else 0)
        self._agendas = [
            Agenda(condition, own, folder, queue, trials, numbers)
            for condition, own in zip(conditions, manifest.under_each_condition, strict=True)
        ]
        self._agendas[0].require_the_winner()
        self.workload = Workload(conditions, [agenda.wanted for agenda in self._agendas])
        queue.tidy()
        self._spent_before = sum(result.seconds for result in queue.results.values()) / slots
        self._started = time.monotonic()

    def has_work(self) -> bool:
        return bool(self.queue.running or self._next())

    def start_next(self) -> Job | None:
        """Return a job that can start now, if there is one, and count it as running."""
        if job := self._next():
            self.queue.running.add(job.name)
        if isinstance(job, TrialJob):
            return replace(job, rivals=sum((each.rivals(job) for each in self._agendas), ()))
        return job

    @property
    def all_fail_alike(self) -> bool:
        """Whether every entry has been tried, and every trial so far has failed in the same way."""
        causes, tried = [], set()
        for name, result in self.queue.results.items():
            if isinstance(job := self.queue.jobs[name], TrialJob):
                if result.status != "failed":
                    return False
                if not job.short:  # its trial fails with it
                    causes.append(re.sub(r"\d+", "", result.error))
                    tried.add(job.trial.label)
        enough = ALIKE_DIVERGENCES if "TrainingDiverged" in "".join(causes) else ALIKE_FAILURES
        return len(set(causes)) == 1 and len(causes) >= enough and tried >= {*self._manifest.labels}

    def _next(self) -> Job | None:
        while not self.all_fail_alike:
            if job := next(self.queue.ready(), None):
                return job
            # A few trials may wait for priors, so that other priors fill the free workers.
            if self.queue.queued >= self._slots or not any(
                agenda.advance(self._out_of_time) for agenda in self._agendas
            ):
                break
        return None

    def _out_of_time(self) -> bool:
        """Whether the budget has no room for another trial besides the confirmation."""
        budget, record = self._manifest.search.time_budget, self._folder.budget
        if budget is None:
            return False
        if is_whole(record) and budget <= read_json(record)["seconds"]:
            return True
        spent = self._spent_before + time.monotonic() - self._started
        reserved = (
            self.workload.confirmation_seconds(self.queue.jobs, self.queue.results) / self._slots
        )
        if spent + reserved >= budget:  # the next run would count less, as it omits starting up
            write_json(record, {"seconds": budget})
        return spent + reserved >= budget

"""Taking a job from where it stopped to its result, which may be a failure."""

import errno
import traceback

import torch
from filelock import FileLock

from fbod.errors import InputError, without_credentials
from fbod.storage import remove_drafts, write_text
from search.execution.bench import Assignment, Bench
from search.execution.cycles import run_cycles
from search.execution.recorder import Recorder
from search.execution.stages import run_prior, run_trial
from search.folder import LOCK
from search.jobs import Job, PriorJob, Result, TrialJob
from search.plugins import describe_fault

MACHINE_FAULTS = (InputError, OSError, MemoryError, torch.OutOfMemoryError)
NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


class Worker:
    """Lives as long as its process."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment, self._folder = assignment, assignment.folder
        self._bench: Bench | None = None

    def run(self, job: Job) -> str | None:
        """Return None, or which file the disk had no room for: then the job is not over."""
        try:
            self._run(job)
        except OSError as error:
            if error.errno not in NO_SPACE:
                raise
            return str(error.filename or self._folder.path)
        return None

    def _run(self, job: Job) -> None:
        home = self._folder.path / job.name
        home.mkdir(parents=True, exist_ok=True)
        # The worker of a killed search may live on for a few seconds.
        with FileLock(home / LOCK):
            if self._folder.result(job.name):
                return
            remove_drafts(home)
            if isinstance(job, TrialJob):
                remove_drafts(self._folder.confidence_file(job.trial, 0).parent)
            recorder = Recorder(self._folder, job.name)
            try:
                result = self._train(job, recorder)
            except (Exception, SystemExit) as error:  # a trial's fault must not end the search
                if isinstance(error, OSError) and error.errno in NO_SPACE:
                    raise
                if self._bench:
                    self._bench.clear()
                write_text(home / "error.txt", without_credentials(traceback.format_exc()))
                passing = isinstance(error, MACHINE_FAULTS) or self._bench is None
                result = Result(
                    "failed", recorder.seconds, error=describe_fault(error), passing=passing
                )
            self._folder.write_result(job.name, result)
            if not result.passing:
                self._folder.remove_checkpoints(job.name)

    def _train(self, job: Job, recorder: Recorder) -> Result:
        self._bench = self._bench or Bench(self._assignment)
        if isinstance(job, PriorJob):
            trainer = self._bench.trainer(job.model, job.recipe)
            return run_prior(self._bench, trainer, job, recorder)
        run = run_cycles if job.trial.setting.labelling else run_trial
        return run(self._bench, job, recorder)

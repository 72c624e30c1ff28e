"""Taking a job from where it stopped to its result, which may be a failure."""

import errno
import logging
import re
import traceback
from logging.handlers import BufferingHandler

import torch
from filelock import FileLock

from fbod.errors import InputError, without_credentials
from fbod.storage import remove_drafts, write_text
from search.execution.bench import Assignment, Bench
from search.execution.cycles import run_cycles
from search.execution.recorder import Recorder
from search.execution.stages import run_prior, run_trial
from search.execution.stalls import ended_if_stalled
from search.folder import LOCK
from search.jobs import Job, PriorJob, Result, TrialJob
from search.plugins import describe_fault

MACHINE_FAULTS = (InputError, OSError, MemoryError, torch.OutOfMemoryError, torch.AcceleratorError)
# Torch raises these as plain RuntimeErrors.
MACHINE_WORDS = r"CUDA error|CUDA driver|cuDNN|CUDNN_|CUBLAS_|can't allocate memory|bad_alloc"
NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


class UnfitWorker(Exception):
    """Raised to Tune, which then ends the process: after a CUDA error, all later calls fail too."""


class Worker:
    """Lives as long as its process."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment, self._folder = assignment, assignment.folder
        self._bench: Bench | None = None
        self._warnings = BufferingHandler(capacity=1000)
        logging.getLogger("fbod").addHandler(self._warnings)

    def run(self, job: Job) -> str | None:
        """Return None, or which file the disk had no room for: then the job is not over."""
        try:
            self._run(job)
        except OSError as error:
            if error.errno not in NO_SPACE:
                raise
            return str(error.filename or self._folder.path)
        return None

    def take_warnings(self) -> list[str]:
        messages = [record.getMessage() for record in self._warnings.buffer]
        self._warnings.flush()
        return messages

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
            recorder, error_file = (
                Recorder(self._folder, job.name),
                self._folder.error_file(job.name),
            )
            try:
                result = self._train(job, recorder)
                error_file.unlink(missing_ok=True)  # of an earlier attempt
            except (Exception, SystemExit) as error:  # a trial's fault must not end the search
                if isinstance(error, OSError) and error.errno in NO_SPACE:
                    raise
                write_text(error_file, without_credentials(traceback.format_exc()))
                passing = _is_the_machines(error) or self._bench is None
                result = Result(
                    "failed", recorder.seconds, error=describe_fault(error), passing=passing
                )
            self._folder.write_result(job.name, result)
            if result.passing:
                raise UnfitWorker
            self._folder.remove_checkpoints(job.name)
            if result.status == "failed" and self._bench:
                self._bench.clear()

    def _train(self, job: Job, recorder: Recorder) -> Result:
        bench = self._bench = self._bench or Bench(self._assignment)
        recipe = job.recipe if isinstance(job, PriorJob) else job.trial.setting.recipe
        limit, stack_file = self._assignment.stall_seconds, self._folder.stall_file(job.name)
        with ended_if_stalled(limit, recipe, stack_file):
            if isinstance(job, PriorJob):
                return run_prior(bench, bench.trainer(job.model, recipe), job, recorder)
            run = run_cycles if job.trial.setting.labelling else run_trial
            return run(bench, job, recorder)


def _is_the_machines(error: BaseException) -> bool:
    worded = isinstance(error, RuntimeError) and re.search(MACHINE_WORDS, str(error))
    return isinstance(error, MACHINE_FAULTS) or bool(worded)

"""Taking a job from where it stopped to its result, which may be a failure."""

import errno
import logging
import re
import traceback
from logging.handlers import BufferingHandler

import torch
from filelock import FileLock

from fbod.errors import without_credentials
from fbod.storage.atomic import remove_drafts, write_text
from search.config.plugins import describe_fault
from search.store.folder import LOCK
from search.store.jobs import Job, PriorJob, Result, TrialJob
from search.worker.cycles import run_cycles
from search.worker.recorder import Recorder
from search.worker.stages import run_prior, run_short, run_trial
from search.worker.stalls import ended_if_stalled
from search.worker.state import SearchContext, WorkerState
from strategies.errors import InputError

MACHINE_FAULTS = (InputError, OSError, MemoryError, torch.OutOfMemoryError, torch.AcceleratorError)
# Torch raises these as plain RuntimeErrors.
MACHINE_WORDS = r"CUDA error|CUDA driver|cuDNN|CUDNN_|CUBLAS_|can't allocate memory|bad_alloc"
NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


class BrokenWorker(Exception):
    """Raised to Tune, which then ends the process: after a CUDA error, all later calls fail too."""


class Worker:
    """Lives as long as its process."""

    def __init__(self, context: SearchContext) -> None:
        self._context, self._folder = context, context.folder
        self._state: WorkerState | None = None
        self._title = ""
        self._warnings = BufferingHandler(capacity=1000)
        logging.getLogger("fbod").addHandler(self._warnings)

    def run(self, job: Job) -> str | None:
        """Return None, or which file the disk had no room for: then the job is not over."""
        self._title = job.title
        try:
            self._run(job)
        except OSError as error:
            if error.errno not in NO_SPACE:
                raise
            return str(error.filename or self._folder.path)
        return None

    def take_warnings(self) -> list[str]:
        messages = [
            (f"{self._title}: " if hasattr(record, "of_the_trial") else "") + record.getMessage()
            for record in self._warnings.buffer
        ]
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
                remove_drafts(self._folder.relabelled_file(job.trial, 0).parent)
            recorder = Recorder(self._folder, job.name)
            error_file = self._folder.error_file(job.name)
            try:
                result = self._train(job, recorder)
                error_file.unlink(missing_ok=True)  # of an earlier attempt
            except (Exception, SystemExit) as error:  # a trial's fault must not end the search
                if isinstance(error, OSError) and error.errno in NO_SPACE:
                    raise
                write_text(error_file, without_credentials(traceback.format_exc()))
                retryable = _is_the_machines(error) or self._state is None
                result = Result(
                    "failed", recorder.seconds, error=describe_fault(error), retryable=retryable
                )
            self._folder.write_result(job.name, result)
            if result.retryable:
                raise BrokenWorker
            self._folder.remove_checkpoints(job.name)
            if result.status == "failed" and self._state:
                self._state.clear()

    def _train(self, job: Job, recorder: Recorder) -> Result:
        state = self._state = self._state or WorkerState(self._context)
        state.turn_to(job.home)
        limit, stack_file = self._context.stall_seconds, self._folder.stall_file(job.name)
        with ended_if_stalled(limit, job.recipe, stack_file):
            if isinstance(job, PriorJob):
                return run_prior(state, state.trainer(job.spec.model, job.recipe), job, recorder)
            if job.short:
                return run_short(state, job, recorder)
            run = run_cycles if job.trial.setting.labelling else run_trial
            return run(state, job, recorder)


def _is_the_machines(error: BaseException) -> bool:
    worded = isinstance(error, RuntimeError) and re.search(MACHINE_WORDS, str(error))
    return isinstance(error, MACHINE_FAULTS) or bool(worded)

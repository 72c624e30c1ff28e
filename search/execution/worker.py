"""Running one job: the training loop, with its results written to the search's folder."""

import gc
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import pyarrow as pa
import torch
from filelock import FileLock
from safetensors.torch import load_file

from fbod.data.frameset import FrameSet
from fbod.evaluation.evaluate import evaluate
from fbod.evaluation.metrics import METRICS, Protocol
from fbod.models import ModelSpec
from fbod.recipe import Recipe
from fbod.storage import read_table, write_table, write_text
from fbod.trained import TrainedModel, save_weights
from fbod.training.checkpoint import resume_checkpoint, save_checkpoint
from fbod.training.grades import grades_from_confidence
from fbod.training.loop import Stage
from fbod.training.trainer import Prior, Trainer
from search.execution.pruning import judged_after, trails
from search.folder import LOCK, SearchFolder
from search.jobs import Curve, Job, Metrics, PriorJob, Result, Trial, TrialJob
from search.material import Material
from search.plugins import Plugin, describe_fault, load_installed_plugins

CURVE_FRAMES = range(48, 400)
CURVE_SHARE = 1 / 24  # of the training frames: a whole frame costs several crops
MACHINE_FAULTS = (OSError, MemoryError, torch.OutOfMemoryError)


@dataclass(frozen=True)
class Assignment:
    """What all jobs of one search share."""

    folder: SearchFolder
    material: Material
    easy_share: float
    plugins: list[Plugin]
    protocol: Protocol
    metric: str
    threads: int
    gpu: bool


def curve_frames(training_frames: int) -> int:
    return min(max(int(training_frames * CURVE_SHARE), CURVE_FRAMES.start), CURVE_FRAMES.stop)


class Worker:
    """Lives as long as its process, and keeps frames and captured graphs from job to job."""

    def __init__(self, assignment: Assignment) -> None:
        load_installed_plugins()
        for plugin in assignment.plugins:
            plugin.run()
        torch.set_num_threads(assignment.threads)
        self._assignment, self._folder = assignment, assignment.folder
        self._device = torch.device("cuda" if assignment.gpu else "cpu")
        self._frame_sets: dict[str, FrameSet] = {}
        self._trainer: Trainer | None = None

    def run(self, job: Job) -> None:
        """Take the job from where it stopped to its result, which may be a failure."""
        home = self._folder.path / job.name
        home.mkdir(parents=True, exist_ok=True)
        # The worker of a killed search may live on for a few seconds.
        with FileLock(home / LOCK):
            if self._folder.result(job.name):
                return
            self._started = time.perf_counter()
            try:
                result = self._prior(job) if isinstance(job, PriorJob) else self._trial(job)
            except Exception as error:  # a trial's fault must not end the search
                self._trainer = None
                write_text(home / "error.txt", traceback.format_exc())
                cause, passing = describe_fault(error), isinstance(error, MACHINE_FAULTS)
                result = Result("failed", self._seconds(), error=cause, passing=passing)
            self._folder.write_result(job.name, result)
            if not result.passing:
                self._checkpoint(job).unlink(missing_ok=True)

    def frames(self, role: str) -> FrameSet:
        if role not in self._frame_sets:
            self._frame_sets[role] = self._assignment.material.frames(role)
        return self._frame_sets[role]

    def trainer(self, model: ModelSpec, recipe: Recipe) -> Trainer:
        if not (self._trainer and self._trainer.suits(self.frames("train"), model, recipe)):
            self._trainer = None
            gc.collect()  # a learner refers to itself, and would keep its GPU memory
            self._trainer = Trainer(self.frames("train"), model, recipe, self._device)
        return self._trainer

    def _prior(self, job: PriorJob) -> Result:
        trainer = self.trainer(job.model, job.recipe)
        easy_by = self._grades(job.grader) if job.easy else None
        stage = trainer.prior_stage(job.epochs, job.seed, job.peer, easy_by)
        for _ in self._epochs(job, trainer, stage, job.recipe):
            pass
        prior = trainer.finish_prior(stage)
        home = self._folder.path / job.name
        save_weights(home / "weights.safetensors", prior.weights)
        confidence, loss = prior.scores.numpy()
        write_table(home / "scores.arrow", pa.table({"confidence": confidence, "loss": loss}))
        return Result("complete", self._seconds())

    def _trial(self, job: TrialJob) -> Result:
        trial, setting, metric = job.trial, job.trial.setting, self._assignment.metric
        trainer = self.trainer(setting.model, setting.recipe)
        priors = [
            Prior(load_file(self._folder.path / p.name / "weights.safetensors"), self._scores(p))
            for p in job.priors
        ]
        strategy, grades = setting.make_strategy(), self._grades(job.grader)
        stage = trainer.paced_stage(setting.recipe.epochs, trial.seed, strategy, priors, grades)
        for curve in self._epochs(job, trainer, stage, setting.recipe):
            if job.rivals and self._trails_its_rivals(job, curve):
                last = {name: curve[-1][name] for name in METRICS}
                return Result("pruned", self._seconds(), selection=[last])

        selection = self._evaluate(trial, stage, "selection")
        test = self._evaluate(trial, stage, "test") if trial.stage == "confirm" else []
        TrainedModel(
            setting.model,
            self._assignment.material.size,
            [peer.weights() for peer in stage.peers.values()],
            Result("complete", selection=selection).better_peer(metric),
            self._assignment.material.dataset.classes,
            self._assignment.protocol,
        ).save(self._folder.path / trial.name)
        return Result("complete", self._seconds(), selection, test)

    def _epochs(self, job: Job, trainer: Trainer, stage: Stage, recipe: Recipe) -> Iterator[Curve]:
        """Train and record epoch by epoch, yielding the curve so far."""
        done = resume_checkpoint(self._checkpoint(job), stage)
        curve = self._folder.curve(job.name)[:done]
        if curve:
            self._started -= curve[-1]["seconds"]
            yield curve
        for epoch in trainer.run(stage, recipe, done):
            point = {"loss": fmean(epoch.losses)}
            if isinstance(job, TrialJob):
                table = stage.ledger.table(trainer.frames, epoch.number)
                write_table(self._folder.confidence_file(job.trial, epoch.number), table)
                point |= self._curve_metrics(stage) | stage.ledger.summary()
                point["scoring_passes"] = int(epoch.scored)
            curve.append(point | {"seconds": self._seconds()})
            self._folder.write_curve(job.name, curve)
            save_checkpoint(self._checkpoint(job), stage, len(curve))
            yield curve

    def _trails_its_rivals(self, job: TrialJob, curve: Curve) -> bool:
        done, epochs, metric = len(curve), job.trial.setting.recipe.epochs, self._assignment.metric
        if done != judged_after(epochs) or done == epochs:
            return False
        rivals = [rival for rival in map(self._folder.curve, job.rivals) if len(rival) >= done]
        return trails(curve[-1][metric], [rival[done - 1][metric] for rival in rivals])

    def _curve_metrics(self, stage: Stage) -> Metrics:
        count = curve_frames(len(self.frames("train")))
        peers = evaluate(list(stage.peers.values()), self.frames("selection"), count)
        metrics = [matches.metrics(self._assignment.protocol) for matches in peers]
        return {name: fmean(peer[name] for peer in metrics) for name in METRICS}

    def _evaluate(self, trial: Trial, stage: Stage, role: str) -> list[Metrics]:
        peers = evaluate(list(stage.peers.values()), self.frames(role))
        self._folder.write_matches(trial, role, peers)
        return [matches.metrics(self._assignment.protocol) for matches in peers]

    def _scores(self, prior: PriorJob) -> torch.Tensor:
        table = read_table(self._folder.path / prior.name / "scores.arrow")
        return torch.stack([torch.tensor(table[key].to_numpy()) for key in ("confidence", "loss")])

    def _grades(self, grader: PriorJob | None) -> torch.Tensor:
        if grader is None:
            return self.frames("train").grades
        return grades_from_confidence(self._scores(grader)[0], self._assignment.easy_share)

    def _checkpoint(self, job: Job) -> Path:
        return self._folder.path / job.name / "checkpoint.safetensors"

    def _seconds(self) -> float:
        return time.perf_counter() - self._started

"""A prior, and a trial that goes on from its priors, with their results written to the folder."""

from statistics import fmean

import pyarrow as pa
import torch
from torch import Tensor

from fbod.evaluation.evaluate import evaluate
from fbod.evaluation.metrics import METRICS
from fbod.storage import read_table, read_tensors, write_table, write_tensors
from fbod.trained import TrainedModel
from fbod.training.grades import grades_from_confidence
from fbod.training.loop import Epoch, Stage
from fbod.training.trainer import Prior, Trainer
from search.execution.bench import Bench
from search.execution.pruning import judged_after, trails
from search.execution.recorder import Recorder
from search.jobs import Metrics, PriorJob, Result, Trial, TrialJob

CURVE_FRAMES = range(48, 400)
CURVE_SHARE = 1 / 24  # of the training frames: a whole frame costs several crops


def curve_frames(training_frames: int) -> int:
    return min(max(int(training_frames * CURVE_SHARE), CURVE_FRAMES.start), CURVE_FRAMES.stop)


def run_prior(bench: Bench, trainer: Trainer, job: PriorJob, recorder: Recorder) -> Result:
    easy_by = _grades(bench, trainer, job.grader) if job.easy else None
    stage = trainer.prior_stage(job.epochs, job.seed, job.peer, easy_by)
    for _ in recorder.epochs(trainer, stage, job.recipe, bench.folder.checkpoint(job.name)):
        pass
    prior = trainer.finish_prior(stage)
    write_tensors(bench.folder.prior_weights(job.name), prior.weights)
    confidence, loss = prior.scores.numpy()
    scores = pa.table({"confidence": confidence, "loss": loss})
    write_table(bench.folder.path / job.name / "scores.arrow", scores)
    return Result("complete", recorder.seconds)


def run_trial(bench: Bench, job: TrialJob, recorder: Recorder) -> Result:
    trial, recipe, metric = job.trial, job.trial.setting.recipe, bench.assignment.metric
    trainer = bench.trainer(trial.setting.model, recipe)
    stage = paced_stage(bench, trainer, job, recipe.epochs)

    def describe(epoch: Epoch) -> Metrics:
        count = curve_frames(len(trainer.frames))
        peers = evaluate(list(stage.peers.values()), bench.frames("selection"), count)
        metrics = [matches.metrics(bench.assignment.protocol) for matches in peers]
        means = {name: fmean(peer[name] for peer in metrics) for name in METRICS}
        return means | record_ledger(bench, trainer, trial, stage, epoch.number, epoch.scored)

    for curve in recorder.epochs(
        trainer, stage, recipe, bench.folder.checkpoint(job.name), describe
    ):
        if (done := len(curve)) == judged_after(recipe.epochs) and done < recipe.epochs:
            rivals = [each for each in map(bench.folder.curve, job.rivals) if len(each) >= done]
            if trails(curve[-1][metric], [rival[done - 1][metric] for rival in rivals]):
                last = {name: curve[-1][name] for name in METRICS}
                return Result("pruned", recorder.seconds, selection=[last])

    selection, test = judge(bench, trial, stage)
    save_model(bench, trainer, trial, stage, selection)
    return Result("complete", recorder.seconds, selection, test)


def paced_stage(bench: Bench, trainer: Trainer, job: TrialJob, epochs: int) -> Stage:
    priors = [
        Prior(read_tensors(bench.folder.prior_weights(prior.name)), _scores(bench, prior))
        for prior in job.priors
    ]
    strategy, grades = job.trial.setting.make_strategy(), _grades(bench, trainer, job.grader)
    return trainer.paced_stage(epochs, job.trial.seed, strategy, priors, grades)


def record_ledger(
    bench: Bench, trainer: Trainer, trial: Trial, stage: Stage, epoch: int, scored: bool
) -> Metrics:
    """Write the confidence table, and return its summary."""
    table = stage.ledger.table(trainer.frames, epoch)
    write_table(bench.folder.confidence_file(trial, epoch), table)
    return stage.ledger.summary() | {"scoring_passes": int(scored)}


def judge(
    bench: Bench, trial: Trial, stage: Stage, cycle: int | None = None
) -> tuple[list[Metrics], list[Metrics]]:
    """Return each peer's metrics on the selection clips, and for a confirm trial on test."""

    def on(role: str) -> list[Metrics]:
        peers = evaluate(list(stage.peers.values()), bench.frames(role))
        bench.folder.write_matches(trial, role, peers, cycle)
        return [matches.metrics(bench.assignment.protocol) for matches in peers]

    return on("selection"), on("test") if trial.stage == "confirm" else []


def save_model(
    bench: Bench, trainer: Trainer, trial: Trial, stage: Stage, selection: list[Metrics]
) -> None:
    assignment, dataset = bench.assignment, bench.assignment.material.dataset
    better = Result("complete", selection=selection).better_peer(assignment.metric)
    model = TrainedModel(
        trial.setting.model,
        assignment.material.size,
        [peer.weights() for peer in stage.peers.values()],
        better,
        dataset.classes,
        assignment.protocol,
        dataset.names,
        trainer.classifiers,
        bench.folder.matches(trial, "selection")[better].best_cut(),
        dataset.stills,
        trial.setting.uncertainty(),
    )
    bench.material.recorded_in(model, bench.folder.picked(trial)).save(
        bench.folder.path / trial.name
    )


def _scores(bench: Bench, prior: PriorJob) -> Tensor:
    table = read_table(bench.folder.path / prior.name / "scores.arrow")
    return torch.stack([torch.tensor(table[key].to_numpy()) for key in ("confidence", "loss")])


def _grades(bench: Bench, trainer: Trainer, grader: PriorJob | None) -> Tensor:
    if grader is None:
        return trainer.frames.grades
    easy_share = bench.assignment.material.data.easy_share
    return grades_from_confidence(_scores(bench, grader)[0], easy_share)

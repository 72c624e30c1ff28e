"""A prior, and a trial that goes on from its priors, with their results written to the folder."""

from dataclasses import replace
from statistics import fmean

from fbod.evaluation.evaluate import evaluate
from fbod.evaluation.metrics import METRICS
from fbod.storage.formats import write_table
from fbod.training.loop import Epoch, Stage
from fbod.training.pipeline import Pipeline
from fbod.training.relabelling import relabelled_table
from fbod.training.trainer import Trainer
from search.store.jobs import Curve, Metrics, PriorJob, Result, Trial, TrialJob
from search.worker.pruning import should_prune
from search.worker.recorder import Recorder
from search.worker.state import WorkerState

CURVE_FRAMES = range(48, 400)
CURVE_SHARE = 1 / 24  # of the training frames: a whole frame costs several crops


def curve_frames(training_frames: int) -> int:
    return min(max(int(training_frames * CURVE_SHARE), CURVE_FRAMES.start), CURVE_FRAMES.stop)


def run_prior(state: WorkerState, trainer: Trainer, job: PriorJob, recorder: Recorder) -> Result:
    pipeline = state.pipeline(trainer, job.home)
    stage = pipeline.start_prior(job.spec)
    for _ in recorder.epochs(trainer, stage, job.spec.recipe, state.folder.checkpoint(job.name)):
        pass
    pipeline.finish_prior(job.spec, stage)
    return Result("complete", recorder.seconds)


def run_trial(state: WorkerState, job: TrialJob, recorder: Recorder) -> Result:
    trial, recipe, folder = job.trial, job.trial.setting.recipe, state.folder
    trainer = state.trainer(trial.setting.model, recipe)
    pipeline = state.pipeline(trainer, job.home)
    stage = pipeline.start_pacing(
        job.plan, trial.setting.make_strategy(), recipe.epochs, trial.seed
    )

    def describe(epoch: Epoch) -> Metrics:
        count = curve_frames(len(trainer.frames))
        peers = evaluate(list(stage.peers.values()), state.frames("selection"), count)
        metrics = [matches.metrics(state.context.protocol) for matches in peers]
        means = {name: fmean(peer[name] for peer in metrics) for name in METRICS}
        return means | record_box_weights(state, trial, stage, epoch)

    def values(curve: Curve) -> list[float]:
        return [point[state.context.metric] for point in curve]

    for curve in recorder.epochs(trainer, stage, recipe, folder.checkpoint(job.name), describe):
        rivals = (values(folder.curve(rival)) for rival in job.rivals)
        if should_prune(values(curve), rivals, recipe.epochs):
            last = {name: curve[-1][name] for name in METRICS}
            return Result("pruned", recorder.seconds, selection=[last])

    selection, test = evaluate_trial(state, trial, stage)
    save_model(state, pipeline, trial, stage)
    return Result("complete", recorder.seconds, selection, test)


def record_box_weights(state: WorkerState, trial: Trial, stage: Stage, epoch: Epoch) -> Metrics:
    """Write the confidence table and any new labels, and return the table's summary."""
    box_weights, folder = stage.box_weights, state.folder
    write_table(folder.confidence_file(trial, epoch.number), box_weights.table(epoch.number))
    if epoch.relabelled:
        table = relabelled_table(stage.relabelled, box_weights.frames, epoch.number)
        write_table(folder.relabelled_file(trial, epoch.number), table)
    return box_weights.summary() | {"scoring_passes": int(epoch.scored)}


def evaluate_trial(
    state: WorkerState, trial: Trial, stage: Stage, cycle: int | None = None
) -> tuple[list[Metrics], list[Metrics]]:
    """Return each peer's metrics on the selection clips, and for a confirm trial on test."""

    def on(role: str) -> list[Metrics]:
        peers = evaluate(list(stage.peers.values()), state.frames(role))
        state.folder.write_matches(trial, role, peers, cycle)
        return [matches.metrics(state.context.protocol) for matches in peers]

    return on("selection"), on("test") if trial.stage == "confirm" else []


def save_model(state: WorkerState, pipeline: Pipeline, trial: Trial, stage: Stage) -> None:
    folder, context = state.folder, state.context
    selection = folder.matches(trial, "selection")
    model = pipeline.finish(stage, state.data, selection, context.metric, context.protocol)
    model = replace(model, model=trial.setting.model, discrepancy=trial.setting.uncertainty())
    state.data.recorded_in(model, folder.picked(trial)).save(folder.path / trial.name)

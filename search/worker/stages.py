"""A prior, and a trial that goes on from its priors, with their results written to the folder."""

from collections import deque
from dataclasses import replace
from statistics import fmean

from fbod.evaluation.evaluate import evaluate
from fbod.evaluation.metrics import AT_THRESHOLD, METRICS
from fbod.storage.formats import write_table
from fbod.training.loop import Epoch, Stage
from fbod.training.pipeline import Pipeline
from fbod.training.relabelling import relabelled_table
from fbod.training.trainer import Trainer
from search.store.data import SearchData
from search.store.jobs import Curve, Metrics, PriorJob, Result, Trial, TrialJob
from search.worker.pruning import should_prune
from search.worker.recorder import Recorder
from search.worker.state import WorkerState

JUDGED_BY = (*METRICS, *AT_THRESHOLD)
CURVE_FRAMES = range(32, 400)
CURVE_SHARE = 1 / 64  # of the training frames: a whole frame costs several crops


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
    trial, recipe, folder = job.trial, job.recipe, state.folder
    pipeline, stage = _start_pacing(state, job)
    trainer, context = pipeline.trainer, state.context

    def describe(epoch: Epoch) -> Metrics:
        means = _on_a_sample(state, stage, curve_frames(len(trainer.frames)))
        return means | record_box_weights(state, trial, stage, epoch)

    def values(curve: Curve) -> list[float]:
        return [point[context.metric] for point in curve]

    for curve in recorder.epochs(trainer, stage, recipe, folder.checkpoint(job.name), describe):
        rivals = (values(folder.curve(rival)) for rival in job.rivals)
        if should_prune(context.prune, values(curve), rivals, recipe.epochs):
            last = {name: value for name, value in curve[-1].items() if name in JUDGED_BY}
            return Result("pruned", recorder.seconds, selection=[last])

    selection, test = evaluate_trial(state, trial, stage)
    save_model(state, pipeline, trial, stage)
    return Result("complete", recorder.seconds, selection, test)


def run_short(state: WorkerState, job: TrialJob, recorder: Recorder) -> Result:
    """It is judged once, at its end, and keeps nothing else."""
    pipeline, stage = _start_pacing(state, job)
    checkpoint = state.folder.checkpoint(job.name)
    deque(recorder.epochs(pipeline.trainer, stage, job.recipe, checkpoint), maxlen=0)
    means = _on_a_sample(state, stage, short_frames(job, state.data))
    return Result("complete", recorder.seconds, [means])


def short_frames(job: TrialJob, data: SearchData) -> int:
    assert job.short
    return max(2 * CURVE_FRAMES.start, data.judged("selection") // job.short[0])


def _start_pacing(state: WorkerState, job: TrialJob) -> tuple[Pipeline, Stage]:
    setting, recipe = job.trial.setting, job.recipe
    pipeline = state.pipeline(state.trainer(setting.model, recipe), job.home)
    strategy = setting.make_strategy()
    return pipeline, pipeline.start_pacing(job.plan, strategy, recipe.epochs, job.trial.seed)


def _on_a_sample(state: WorkerState, stage: Stage, count: int) -> Metrics:
    """Return the peers' means on `count` selection frames."""
    peers = evaluate(list(stage.peers.values()), state.frames("selection"), count)
    metrics = [m.metrics(state.context.protocol) | m.at_threshold(m.best_cut()) for m in peers]
    return {name: fmean(peer[name] for peer in metrics) for name in JUDGED_BY}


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
    metrics: dict[str, list[Metrics]] = {"test": []}
    for role in ("selection", "test") if trial.stage == "confirm" else ("selection",):
        peers = evaluate(list(stage.peers.values()), state.frames(role), state.data.judged(role))
        state.folder.write_matches(trial, role, peers, cycle)
        if role == "selection":
            cuts = [matches.best_cut() for matches in peers]
        metrics[role] = [
            matches.metrics(state.context.protocol) | matches.at_threshold(cut)
            for matches, cut in zip(peers, cuts, strict=True)
        ]
    return metrics["selection"], metrics["test"]


def save_model(state: WorkerState, pipeline: Pipeline, trial: Trial, stage: Stage) -> None:
    if trial.fold:  # it lacks some training scenes, so it is never handed over
        return
    folder, context = state.folder, state.context
    selection = folder.matches(trial, "selection")
    model = pipeline.finish(stage, state.data, selection, context.metric, context.protocol)
    model = replace(model, model=trial.setting.model, discrepancy=trial.setting.uncertainty())
    state.data.recorded_in(model, folder.picked(trial)).save(folder.path / trial.name)

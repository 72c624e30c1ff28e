"""A trial under a label budget: train afresh on the labelled frames, judge, pick more, again."""

from dataclasses import replace
from statistics import fmean

import numpy as np
import pyarrow as pa

from fbod.active.cycles import divided, first_labelled, pick_more
from fbod.storage.formats import write_table
from fbod.training.loop import Epoch, Stage
from fbod.training.scoring import score_boxes
from fbod.training.trainer import Trainer
from search.store.jobs import Cycle, Metrics, Result, TrialJob
from search.worker.pruning import should_prune
from search.worker.recorder import Recorder
from search.worker.stages import evaluate_trial, record_box_weights, run_prior, save_model
from search.worker.state import WorkerState


def run_cycles(state: WorkerState, job: TrialJob, recorder: Recorder) -> Result:
    trial, setting, folder = job.trial, job.trial.setting, state.folder
    assert setting.labelling
    strategy, frames = setting.make_strategy(), state.frames("train")
    sizes, cycles = setting.labelling.sizes(len(frames)), folder.cycles(job.name)
    metric = state.context.metric
    whole = state.trainer(setting.model, setting.recipe, strategy.classifiers)
    recorder.go_on_from(cycles[-1]["seconds"] if cycles else 0.0)
    if not cycles:
        _write_pool(state, job, 0, first_labelled(frames, sizes[0], trial.seed))

    for number in range(len(cycles), len(sizes)):
        rivals = (_running_means(folder.cycles(rival), metric) for rival in job.rivals)
        if should_prune(state.context.prune, _running_means(cycles, metric), rivals, len(sizes)):
            return Result("pruned", recorder.seconds, cycles[-1]["selection"], cycles=cycles)
        labelled = folder.labelled(trial, number)["window"].to_numpy()
        trainer = whole.on(*divided(frames, labelled, trial.seed))
        stage = _train(state, trainer, job, number, recorder)
        last, tied = number == len(sizes) - 1, False
        selection, test = evaluate_trial(state, trial, stage, None if last else number)
        if last:
            save_model(state, state.pipeline(trainer, job.home), trial, stage)
        else:
            peers, count = list(stage.peers.values()), sizes[number + 1] - sizes[number]
            picked, uncertainty = pick_more(
                strategy.pick, peers, frames, labelled, count, trial.seed, setting.recipe.crop
            )
            _write_pool(state, job, number + 1, picked, uncertainty)
            known = uncertainty[~np.isnan(uncertainty)]
            tied = len(known) > 1 and bool(np.ptp(known) == 0)
        cycles.append(
            Cycle(
                labels=len(labelled),
                boxes=len(trainer.frames.boxes),
                selection=selection,
                test=test,
                tied=tied,
                seconds=recorder.seconds,
            )
        )
        folder.write_cycles(job.name, cycles)
        folder.remove_checkpoints(job.name)
    return Result(
        "complete", recorder.seconds, cycles[-1]["selection"], cycles[-1]["test"], cycles=cycles
    )


def _train(
    state: WorkerState, trainer: Trainer, job: TrialJob, cycle: int, recorder: Recorder
) -> Stage:
    trial, folder = job.trial, state.folder
    home, recipe = f"{job.name}/cycle-{cycle}", trial.setting.recipe_of_a_cycle()
    strategy, plan = trial.setting.make_strategy(), trial.plan_of_a_cycle(state.data.dataset.graded)
    for prior in TrialJob(trial, plan, home).needs:
        if not folder.result(prior.name):
            result = run_prior(state, trainer, prior, Recorder(folder, prior.name))
            folder.write_result(prior.name, result)
    stage = state.pipeline(trainer, home).start_pacing(plan, strategy, recipe.epochs, trial.seed)
    before = cycle * recipe.epochs

    def describe(epoch: Epoch) -> Metrics:
        scored = epoch.scored
        if not plan.priors:  # nothing reads the scores, so only the last epoch pays for them
            if epoch.number < recipe.epochs - 1:
                return {"cycle": cycle}
            peers, scored = list(stage.peers.values()), True
            stage.box_weights.scores[:] = score_boxes(peers, trainer.frames, recipe.crop)
        overall = replace(epoch, number=before + epoch.number, scored=scored)
        return {"cycle": cycle} | record_box_weights(state, trial, stage, overall)

    for _ in recorder.epochs(trainer, stage, recipe, folder.checkpoint(home), describe, before):
        pass
    return stage


def _write_pool(
    state: WorkerState,
    job: TrialJob,
    cycle: int,
    picked: np.ndarray,
    values: np.ndarray | None = None,
) -> None:
    """Write a row per training frame: its uncertainty going into `cycle`, and if it was picked."""
    frames = state.frames("train")
    windows = np.arange(len(frames), dtype=np.int32)
    clips = pa.DictionaryArray.from_arrays(frames.window_clips.astype(np.int32), frames.clip_names)
    table = {
        "cycle": np.full(len(frames), cycle, np.int16),
        "window": windows,
        "clip": clips,
        "frame": frames.window_frames,
        "uncertainty": np.full(len(frames), np.nan, np.float32) if values is None else values,
        "picked": np.isin(windows, picked),
    }
    write_table(state.folder.pool_file(job.trial, cycle), pa.table(table), compressed=True)


def _running_means(cycles: list[Cycle], metric: str) -> list[float]:
    values = [fmean(peer[metric] for peer in cycle["selection"]) for cycle in cycles]
    return [fmean(values[: count + 1]) for count in range(len(values))]

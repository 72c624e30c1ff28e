"""A trial under a label budget: train afresh on the labelled frames, judge, pick more, again."""

from statistics import fmean

import numpy as np
import pyarrow as pa

from fbod.active.cycles import divided, first_labelled, pick_more
from fbod.storage import write_table
from fbod.training.loop import Epoch, Stage
from fbod.training.scoring import score_boxes
from fbod.training.trainer import Trainer
from search.execution.bench import Bench
from search.execution.pruning import judged_after, trails
from search.execution.recorder import Recorder
from search.execution.stages import judge, paced_stage, record_ledger, run_prior, save_model
from search.jobs import Cycle, Metrics, Result, TrialJob


def run_cycles(bench: Bench, job: TrialJob, recorder: Recorder) -> Result:
    trial, setting, folder = job.trial, job.trial.setting, bench.folder
    assert setting.labelling
    strategy, frames = setting.make_strategy(), bench.frames("train")
    sizes, cycles = setting.labelling.sizes(len(frames)), folder.cycles(job.name)
    whole = bench.trainer(setting.model, setting.recipe, strategy.classifiers)
    recorder.go_on_from(cycles[-1]["seconds"] if cycles else 0.0)
    if not cycles:
        _write_pool(bench, job, 0, first_labelled(frames, sizes[0], trial.seed))

    for number in range(len(cycles), len(sizes)):
        if number == judged_after(len(sizes)) and _trails_its_rivals(bench, job, cycles):
            return Result("pruned", recorder.seconds, cycles[-1]["selection"], cycles=cycles)
        labelled = folder.labelled(trial, number)["window"].to_numpy()
        trainer = whole.on(*divided(frames, labelled, trial.seed))
        stage = _train(bench, trainer, job, number, recorder)
        last, tied = number == len(sizes) - 1, False
        selection, test = judge(bench, trial, stage, None if last else number)
        if last:
            save_model(bench, trainer, trial, stage, selection)
        else:
            peers, count = list(stage.peers.values()), sizes[number + 1] - sizes[number]
            picked, uncertainty = pick_more(
                strategy.pick, peers, frames, labelled, count, trial.seed, setting.recipe.crop
            )
            _write_pool(bench, job, number + 1, picked, uncertainty)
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


def _train(bench: Bench, trainer: Trainer, job: TrialJob, cycle: int, recorder: Recorder) -> Stage:
    trial, folder = job.trial, bench.folder
    home, recipe = f"{job.name}/cycle-{cycle}", trial.setting.recipe_of_a_cycle()
    own = TrialJob.of_a_cycle(trial, bench.assignment.material.dataset.graded, home)
    for prior in own.needs:
        if not folder.result(prior.name):
            result = run_prior(bench, trainer, prior, Recorder(folder, prior.name))
            folder.write_result(prior.name, result)
    stage, before = paced_stage(bench, trainer, own, recipe.epochs), cycle * recipe.epochs

    def describe(epoch: Epoch) -> Metrics:
        scored = epoch.scored
        if not own.priors:  # nothing reads the scores, so only the last epoch pays for them
            if epoch.number < recipe.epochs - 1:
                return {"cycle": cycle}
            peers, scored = list(stage.peers.values()), True
            stage.ledger.scores[:] = score_boxes(peers, trainer.frames, recipe.crop)
        summary = record_ledger(bench, trainer, trial, stage, before + epoch.number, scored)
        return {"cycle": cycle} | summary

    for _ in recorder.epochs(trainer, stage, recipe, folder.checkpoint(home), describe, before):
        pass
    return stage


def _write_pool(
    bench: Bench, job: TrialJob, cycle: int, picked: np.ndarray, values: np.ndarray | None = None
) -> None:
    """Write a row per training frame: its uncertainty going into `cycle`, and if it was picked."""
    frames = bench.frames("train")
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
    write_table(bench.folder.pool_file(job.trial, cycle), pa.table(table), compressed=True)


def _trails_its_rivals(bench: Bench, job: TrialJob, cycles: list[Cycle]) -> bool:
    def merit(own: list[Cycle]) -> float:
        metric = bench.assignment.metric
        return fmean(peer[metric] for cycle in own[: len(cycles)] for peer in cycle["selection"])

    rivals = [each for each in map(bench.folder.cycles, job.rivals) if len(each) >= len(cycles)]
    return trails(merit(cycles), list(map(merit, rivals)))

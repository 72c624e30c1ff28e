"""What a job costs in time and disk."""

import math
from dataclasses import dataclass, replace

from fbod.models.recipe import Recipe
from search.store.data import SearchData
from search.store.jobs import Job, PriorJob
from search.worker.stages import curve_frames, short_frames

JOB_SECONDS, JOB_BYTES = 0.15, 60_000
CONFIDENCE_ROW_BYTES, PRIOR_ROW_BYTES, MATCH_BYTES_PER_FRAME = 54, 16, 120
# Against training on a pixel: scoring it, and detecting in it. Rough, from two CPU cores.
SCORING_COST, DETECTION_COST = 0.35, 0.2


@dataclass(frozen=True)
class Timing:
    """Seconds for one peer."""

    training: float  # an epoch
    scoring: float  # a pass
    frame: float  # detecting in one
    warm_up: float = 0.0  # once per worker: first calls, graph capture, compiling
    model_bytes: int = 0

    @classmethod
    def guessed(cls, recipe: Recipe, data: SearchData) -> "Timing":
        """With a pass over 1,000 frames as one second: good only for comparing jobs."""
        crops_in_frame = math.prod(data.size) / recipe.crop**2 if recipe.crop else 1
        epoch = data.windows("train") / 1000
        return cls(epoch, SCORING_COST * epoch, DETECTION_COST * crops_in_frame / 1000)


@dataclass(frozen=True)
class Work:
    """A job's work, for each of its peers."""

    peers: int
    epochs: float  # passes over all training frames
    scoring_passes: float
    frames: int = 0  # detected in
    table_bytes: float = 0
    keeps_weights: bool = True

    @classmethod
    def of(cls, job: Job, data: SearchData) -> "Work":
        boxes, windows = data.boxes("train"), data.windows("train")
        if isinstance(job, PriorJob):
            return cls(
                1,
                job.spec.epochs * _passes(job.recipe, windows),
                1,
                table_bytes=PRIOR_ROW_BYTES * boxes,
            )
        setting, confirms = job.trial.setting, job.trial.stage == "confirm"
        if job.short:
            count, frames = job.recipe.epochs, short_frames(job, data)
            epochs = count * _passes(job.recipe, windows)
            return cls(job.trial.peers, epochs, count - 1, frames, keeps_weights=False)
        final = data.judged("selection") + (data.judged("test") if confirms else 0)
        if setting.labelling:
            strategy, sizes = setting.make_strategy(), setting.labelling.sizes(windows)
            phases, labelled = strategy.phases, sum(sizes) / windows
            extra = sum(p.share for p in phases if p.unlabelled_loss) / sum(p.share for p in phases)
            cycle = setting.recipe_of_a_cycle()
            each = sum(_passes(cycle, size) * size / windows for size in sizes)
            epochs = each * setting.recipe.epochs * (1 + extra)
            tables = passes = labelled * (setting.recipe.epochs if strategy.paces else 1)
            final *= len(sizes)
            others = 0 if strategy.pick.is_random else sum(windows - size for size in sizes[:-1])
        else:
            count = setting.recipe.epochs
            epochs, tables = count * _passes(setting.recipe, windows), count + 1
            passes = count - 1 if setting.recipe.exchange_every == "epoch" else 0
            others = count * min(curve_frames(windows), data.windows("selection"))
        # A round locates every box, and is taken to detect too.
        rounds = len(setting.make_strategy().relabels_in(setting.recipe.epochs))
        others += rounds and rounds * data.surveyed_frames
        passes, tables = passes + rounds, tables + rounds
        table_bytes = tables * boxes * CONFIDENCE_ROW_BYTES + final * MATCH_BYTES_PER_FRAME
        return cls(job.trial.peers, epochs, passes, final + others, table_bytes, confirms)

    def seconds(self, timing: Timing) -> float:
        passes = self.epochs * timing.training + self.scoring_passes * timing.scoring
        return JOB_SECONDS + self.peers * (passes + self.frames * timing.frame)

    def bytes(self, timing: Timing) -> float:
        weights = timing.model_bytes if self.keeps_weights else 0
        return JOB_BYTES + self.peers * (self.table_bytes + weights)


def guessed_cost(job: Job, data: SearchData) -> float:
    return Work.of(job, data).seconds(Timing.guessed(job.recipe, data)) - JOB_SECONDS


def _passes(recipe: Recipe, windows: int) -> float:
    """Return how many passes over the frames an epoch is."""
    return recipe.steps_per_epoch(windows) / replace(recipe, steps=None).steps_per_epoch(windows)

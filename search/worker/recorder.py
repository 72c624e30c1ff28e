"""A job's epochs as they go to disk: its curve, its checkpoint and its time."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

from fbod.models.recipe import Recipe
from fbod.training.checkpoint import resume_checkpoint, save_checkpoint
from fbod.training.loop import Epoch, Stage
from fbod.training.trainer import Trainer
from search.store.folder import SearchFolder
from search.store.jobs import Curve, Metrics


class Recorder:
    def __init__(self, folder: SearchFolder, job: str) -> None:
        self._folder, self._job = folder, job
        self._started, self._earlier = time.perf_counter(), 0.0

    @property
    def seconds(self) -> float:
        """The job's time so far, with that of the runs that were stopped."""
        return self._earlier + time.perf_counter() - self._started

    def go_on_from(self, seconds: float) -> None:
        self._earlier = max(self._earlier, seconds)

    def epochs(
        self,
        trainer: Trainer,
        stage: Stage,
        recipe: Recipe,
        checkpoint: Path,
        describe: Callable[[Epoch], Metrics] = lambda epoch: {},
        before: int = 0,
    ) -> Iterator[Curve]:
        """Train from the checkpoint on, yielding the curve, which has `before` earlier points."""
        curve = self._folder.curve(self._job)
        done = resume_checkpoint(checkpoint, stage) if len(curve) > before else 0
        curve = curve[: before + done]
        if done:
            self.go_on_from(curve[-1]["seconds"])
            yield curve
        for epoch in trainer.run(stage, recipe, done):
            point = {"loss": fmean(epoch.losses)} | describe(epoch)
            curve.append(point | {"seconds": self.seconds})
            self._folder.write_curve(self._job, curve)
            save_checkpoint(checkpoint, stage, epoch.number + 1)
            yield curve

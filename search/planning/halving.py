"""Successive halving by whole schedules: all settings get a short run, and the best a longer one.

A curriculum starts slowly by design, so a run that is cut off would wrong it. One that is
compressed goes through every stage. Its prior is shorter too.
"""

from dataclasses import dataclass, replace

from search.config.methods import HALVING
from search.planning.queue import JobQueue
from search.store.conditions import Condition
from search.store.jobs import Trial, TrialJob

REDUCTION_FACTOR = 3
LEAST_STEPS = 200  # a shorter training has hardly begun to find objects
MOST_RUNGS = 4


@dataclass(frozen=True)
class Halving:
    condition: Condition
    factor: int
    rungs: list[int]  # how many times shorter, from the shortest

    @classmethod
    def of(cls, condition: Condition, label: str, trials: int) -> "Halving | None":
        """Under a label budget there is none: Optuna's pruner then goes by cycles."""
        experiment, method = condition.experiment, condition.experiment.search.prune
        if isinstance(method, bool) or method["name"] != HALVING or experiment.labelling:
            return None
        factor = int(method.get("reduction_factor", REDUCTION_FACTOR))
        least = method.get("min_resource", "auto")
        windows = condition.data.windows("train")
        steps = min(setting.recipe.total_steps(windows) for setting in experiment.corners[label])
        rungs = [factor**power for power in range(MOST_RUNGS, 1, -1)]
        rungs = [n for n in rungs if steps / n >= (LEAST_STEPS if least == "auto" else least)]
        return cls(condition, factor, [*rungs, factor]) if trials >= factor else None

    def first_name(self, trial: Trial) -> str:
        return trial.short_name(self.rungs[0])

    def jobs(self, trials: list[Trial]) -> list[TrialJob]:
        """Return what would run if the first of `trials` were the best."""
        jobs = []
        for rung in self.rungs:
            jobs += [self.condition.job(trial, rung) for trial in trials if trials[1:]]
            trials = self._best(trials)
        return jobs + [self.condition.job(trial) for trial in trials]

    def advance(self, trials: list[Trial], queue: JobQueue, all_are_in: bool) -> bool:
        """Once a rung has ended, prune its worst and ask for the next. Return whether it did."""
        known, results = len(queue.jobs), queue.results
        metric = self.condition.experiment.search.ranking_metric
        for rung in (*self.rungs, 1):
            if rung == 1 or (rung != self.rungs[0] and len(trials) == 1):
                self._ask_for(trials, 1, queue)
                break
            self._ask_for(trials, rung, queue)
            ran = [trial for trial in trials if trial.short_name(rung) in queue.jobs]
            ended = [(trial, r) for trial in ran if (r := results.get(trial.short_name(rung)))]
            whole = [each for each in ended if each[1].status == "complete"]
            whole.sort(key=lambda each: -each[1].merit(metric))
            is_over = all_are_in and len(ended) == len(ran)
            trials = self._best([trial for trial, _ in whole])
            kept = {trial.number for trial in trials}
            for trial, result in ended:
                is_out = result.status == "failed" or (is_over and trial.number not in kept)
                if is_out and trial.name not in queue.jobs:
                    status = "pruned" if result.status == "complete" else result.status
                    queue.end(
                        TrialJob(trial, home=self.condition.homes[0]),
                        replace(result, status=status, seconds=self._seconds(trial, queue)),
                    )
            if not is_over:
                break
        return len(queue.jobs) > known

    def _ask_for(self, trials: list[Trial], rung: int, queue: JobQueue) -> None:
        for trial in trials:
            name = trial.name if rung == 1 else trial.short_name(rung)
            if name not in queue.jobs and (trial.name not in queue.results or queue.has(name)):
                queue.add(self.condition.job(trial, rung))

    def _seconds(self, trial: Trial, queue: JobQueue) -> float:
        results = (queue.results.get(trial.short_name(rung)) for rung in self.rungs)
        return sum(result.seconds for result in results if result)

    def _best(self, trials: list[Trial]) -> list[Trial]:
        return trials[: max(1, len(trials) // self.factor)]

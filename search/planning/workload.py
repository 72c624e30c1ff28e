"""The jobs that a search is expected to run, before the sampler has chosen their settings."""

from collections import Counter
from collections.abc import Iterable, Mapping

from search.config.experiment import Experiment
from search.config.setting import Setting
from search.planning.cost import Timing, Work
from search.store.data import SearchData
from search.store.jobs import Job, Result, Trial, TrialJob, TrialStage

Planned = tuple[str, TrialStage, int, Setting]  # a trial's label, stage, seed and setting


def jobs_for(trials: Iterable[Planned], graded: bool) -> list[Job]:
    """Return a job for each trial, and each prior once."""
    jobs: dict[str, Job] = {}
    for number, described in enumerate(trials):
        job = TrialJob.of(Trial.of(number, *described), graded)
        jobs |= {each.name: each for each in job.with_needs}
    return list(jobs.values())


class Workload:
    """`wanted` is the planner's count of search trials by label, which may fall as it runs."""

    def __init__(self, experiment: Experiment, wanted: Mapping[str, int], data: SearchData) -> None:
        self._data, self._costs, graded = data, dict[str, float](), data.dataset.graded
        typical = {label: settings[0] for label, settings in experiment.corners.items()}
        seeds = experiment.search.confirm_seeds
        reruns: list[Planned] = [
            (label, "confirm", seed, s) for seed in seeds for label, s in typical.items()
        ]
        self._wanted = wanted
        self._confirmation = sum(map(self._guess, jobs_for(reruns, graded)))
        self._reruns = len(reruns)
        self._search_trial = {
            label: self._guess(jobs_for([(label, "search", 0, setting)], graded)[-1])
            for label, setting in typical.items()
        }

    def cost(self, job: Job) -> float:
        """Return the job's size, in epochs of one peer."""
        if job.name not in self._costs:
            self._costs[job.name] = self._guess(job)
        return self._costs[job.name]

    def unplanned(self, jobs: Iterable[Job]) -> tuple[int, float]:
        """Return the number and cost of the trials that are still to be added to `jobs`."""
        trials = [job.trial for job in jobs if isinstance(job, TrialJob)]
        counts = Counter(trial.label for trial in trials if trial.stage == "search")
        missing = {label: max(0, wanted - counts[label]) for label, wanted in self._wanted.items()}
        reruns = max(0, self._reruns - sum(trial.stage == "confirm" for trial in trials))
        searching = sum(count * self._search_trial[label] for label, count in missing.items())
        confirming = self._confirmation * reruns / max(1, self._reruns)
        return sum(missing.values()) + reruns, searching + confirming

    def confirmation_seconds(self, jobs: Mapping[str, Job], results: Mapping[str, Result]) -> float:
        complete = [name for name, result in results.items() if result.status == "complete"]
        done = sum(self.cost(jobs[name]) for name in complete)
        return self._confirmation * sum(results[name].seconds for name in complete) / (done or 1)

    def _guess(self, job: Job) -> float:
        return Work.of(job, self._data).seconds(Timing.guessed(job.recipe, self._data))

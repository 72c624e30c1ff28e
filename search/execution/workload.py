"""The jobs that a search is expected to run, before the sampler has chosen their settings."""

from collections import Counter
from collections.abc import Iterable, Mapping

from search.config.experiment import Experiment
from search.jobs import Job, PriorJob, Result, Trial, TrialJob, TrialStage
from search.setting import Setting

# A paced epoch also scores and evaluates, and a trial ends with whole splits: rough, for time left.
PRIOR_EPOCH_COST = 0.6
EVALUATION_COST = 1.0

Planned = tuple[str, TrialStage, int, Setting]  # a trial's label, stage, seed and setting


def cost(job: Job) -> float:
    """Return the job's size, in paced epochs of one peer."""
    if isinstance(job, PriorJob):
        return PRIOR_EPOCH_COST * (job.epochs + 0.5)
    splits = 2 if job.trial.stage == "confirm" else 1
    once = job.trial.peers * (job.trial.setting.recipe.epochs + EVALUATION_COST * splits)
    return once * trainings(job.trial.setting)


def trainings(setting: Setting) -> int:
    return setting.labelling.cycles + 1 if setting.labelling else 1


def jobs_for(trials: Iterable[Planned], graded: bool) -> list[Job]:
    """Return a job for each trial, and each prior once."""
    jobs: dict[str, Job] = {}
    for number, described in enumerate(trials):
        job = TrialJob.of(Trial.of(number, *described), graded)
        jobs |= {each.name: each for each in job.with_needs}
    return list(jobs.values())


class Workload:
    """`wanted` is the planner's count of search trials by label, which may fall as it runs."""

    def __init__(self, experiment: Experiment, wanted: Mapping[str, int], graded: bool) -> None:
        typical = {label: settings[0] for label, settings in experiment.extremes.items()}
        seeds = experiment.search.confirm_seeds
        reruns: list[Planned] = [
            (label, "confirm", seed, s) for seed in seeds for label, s in typical.items()
        ]
        self._wanted = wanted
        self._confirmation = sum(map(cost, jobs_for(reruns, graded)))
        self._reruns = len(reruns)
        self._search_trial = {
            label: cost(jobs_for([(label, "search", 0, setting)], graded)[-1])
            for label, setting in typical.items()
        }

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
        done = sum(cost(jobs[name]) for name in complete)
        return self._confirmation * sum(results[name].seconds for name in complete) / (done or 1)

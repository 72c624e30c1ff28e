"""The jobs that a search is expected to run, before the sampler has chosen their settings."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, product

from search.config.setting import Setting
from search.planning.cost import guessed_cost
from search.planning.halving import Halving
from search.store.conditions import Condition, data_by_home
from search.store.jobs import Job, Result, Trial, TrialJob

COSTED_TRIALS = 27  # enough for halving to have all its rungs


def search_jobs(condition: Condition, label: str, settings: Sequence[Setting]) -> list[TrialJob]:
    seed = condition.experiment.search.seed
    trials = [Trial.of(n, label, "search", seed, setting) for n, setting in enumerate(settings)]
    halving = Halving.of(condition, label, len(trials))
    return halving.jobs(trials) if halving else list(map(condition.job, trials))


def rerun_jobs(
    condition: Condition, label: str, setting: Setting, seeds: Iterable[int]
) -> list[TrialJob]:
    runs, numbers = product(seeds, range(len(condition.folds))), count()
    return [
        condition.job(Trial.of(next(numbers), label, "confirm", seed, setting, fold=fold))
        for seed, fold in runs
    ]


def with_priors(jobs: Sequence[TrialJob]) -> list[Job]:
    """Each prior comes once."""
    return [*{prior.name: prior for job in jobs for prior in job.needs}.values(), *jobs]


class Workload:
    """`wanted` has each condition's count of search trials by label, which may change."""

    def __init__(self, conditions: list[Condition], wanted: list[dict[str, int]]) -> None:
        self._data = data_by_home(conditions)
        self._costs: dict[str, float] = {}
        self._wanted = {each.name: own for each, own in zip(conditions, wanted, strict=True)}
        self._search_trial, reruns = {}, []
        for each in conditions:
            for label, (typical, *_) in each.experiment.corners.items():
                some = [typical] * min(self._wanted[each.name][label], COSTED_TRIALS)
                costs = map(self._guess, search_jobs(each, label, some))
                self._search_trial[each.name, label] = sum(costs) / len(some)
                reruns += rerun_jobs(each, label, typical, each.experiment.search.confirm_seeds)
        self._reruns, self._confirmation = len(reruns), sum(map(self._guess, with_priors(reruns)))

    def cost(self, job: Job) -> float:
        if job.name not in self._costs:
            self._costs[job.name] = self._guess(job)
        return self._costs[job.name]

    def unplanned(self, trials: Iterable[Trial]) -> tuple[int, float]:
        """Return the number and cost of the trials that are still to be added to `trials`."""
        counts = Counter((t.condition, t.label) if t.stage == "search" else None for t in trials)
        missing = {
            (condition, label): max(0, wanted - counts[condition, label])
            for condition, own in self._wanted.items()
            for label, wanted in own.items()
        }
        reruns = max(0, self._reruns - counts[None])
        searching = sum(number * self._search_trial[key] for key, number in missing.items())
        confirming = self._confirmation * reruns / max(1, self._reruns)
        return sum(missing.values()) + reruns, searching + confirming

    def confirmation_seconds(self, jobs: Mapping[str, Job], results: Mapping[str, Result]) -> float:
        complete = [name for name, result in results.items() if result.status == "complete"]
        done = sum(self.cost(jobs[name]) for name in complete)
        return self._confirmation * sum(results[name].seconds for name in complete) / (done or 1)

    def _guess(self, job: Job) -> float:
        return guessed_cost(job, self._data[job.home])

"""Deleting the weights that can no longer matter, so that disk does not grow with every trial."""

from collections.abc import Iterable

from search.results.standings import Finished, best_of, pareto_front
from search.store import legacy
from search.store.folder import SearchFolder
from search.store.jobs import Job, Result, Trial, TrialJob
from search.store.manifest import Manifest


class WeightRetention:
    """Keeps the weights of each entry's leading search trials, of all reruns, and their priors."""

    def __init__(self, folder: SearchFolder, manifest: Manifest) -> None:
        self._folder, self._manifest, self._search = folder, manifest, manifest.search
        self._promised = set(manifest.kept)
        self._leaders: dict[str, list[Finished]] = {}
        self._kept: dict[str, TrialJob] = {}
        self._own: set[str] = set()

    def add(self, job: Job, result: Result) -> None:
        promised = self._search.keep == "all" or job.name in self._promised
        if not promised and not legacy.promises_weights(self._folder.result_file(job.name)):
            self._own.add(job.name)
        if not isinstance(job, TrialJob):
            return
        trial = job.trial
        if job.short or result.status != "complete":  # the next is likely to need its priors
            self._kept[repr((trial.condition, trial.label, job.short))] = job
            return
        self._kept[job.name] = job
        if job.trial.stage == "search":
            # An entry's trials compete only where they have the values that an earlier one chose.
            contest = repr((trial.condition, trial.label, self._inherited(trial)))
            earlier = self._leaders.get(contest, [])
            rivals = [*(each for each in earlier if each[0] != job.trial), (job.trial, result)]
            rivals.sort(key=lambda finished: finished[0].number)
            best, metrics = best_of(rivals, self._search.ranking_metric), self._manifest.objectives
            front = pareto_front(rivals, metrics) if len(metrics) > 1 else []
            leaders = self._leaders[contest] = [r for r in rivals if r in (best, *front)]
            for beaten, _ in (rival for rival in rivals if rival not in leaders):
                del self._kept[beaten.name]

    def tidy(self, waiting: Iterable[TrialJob]) -> None:
        needed = {each.name for job in (*self._kept.values(), *waiting) for each in job.with_needs}
        for name in self._own - needed:
            self._folder.remove_weights(name)
        self._own &= needed

    def _inherited(self, trial: Trial) -> list[object]:
        own = self._manifest.record_of(trial.condition) or self._manifest
        return list(map(trial.setting.flat().get, own.choosers(trial.label)))

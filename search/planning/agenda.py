"""One condition's trials, in order: the search, the reruns, and more of those where it is open."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any

from search.config.setting import Setting
from search.planning.cost import guessed_cost
from search.planning.halving import Halving
from search.planning.queue import JobQueue
from search.planning.sampling import History, Sampler, likely_samplers
from search.results.choice import choose
from search.results.search_results import SearchResults
from search.results.standings import Standing, agrees, settled_values, standings
from search.store.conditions import Condition
from search.store.folder import SearchFolder
from search.store.jobs import Trial, TrialJob, TrialStage
from search.store.manifest import Manifest


class Agenda:
    def __init__(
        self,
        condition: Condition,
        manifest: Manifest,
        folder: SearchFolder,
        queue: JobQueue,
        stored: list[Trial],
        numbers: Iterator[int],
    ) -> None:
        self._condition, self._manifest, self._search = condition, manifest, manifest.search
        self._folder, self._queue, self._numbers = folder, queue, numbers
        self._entries = {entry.label: entry for entry in condition.experiment.entries}
        self._samplers: dict[str, Sampler] = {}  # of the entries whose search has begun
        self._settled: dict[str, dict[str, Any]] = {}
        self._has_rerun = self._has_spent_spares = False
        self._halving: dict[str, Halving | None] = {}
        # Search trials: a guess until the entry's search begins, and it may fall as that runs.
        self.wanted = {
            sampler.label: sampler.trials for sampler in likely_samplers(condition, manifest)
        }
        self._trials = [trial for trial in stored if self._is_ours(trial)]
        for trial in self._trials:
            if trial.stage == "confirm" or folder.is_over(trial.name):
                queue.add(condition.job(trial))

    def advance(self, out_of_time: Callable[[], bool]) -> bool:
        """Ask for more work. Return whether anything has changed."""
        if self._begin_searches() or self._promote() or self._add_search_trial(out_of_time):
            return True
        if self._has_spent_spares or not all(map(self._has_searched, self._entries)):
            return False
        if not self._has_rerun:
            self._has_rerun = True
            self._rerun(self._standings(), self._search.confirm_seeds)
            return True
        if not self._have_ended(trial for trial in self._trials if trial.stage == "confirm"):
            return False
        self._has_spent_spares = True
        if self._search.spare_seeds and not out_of_time():
            self._rerun(
                SearchResults(self._folder, self._manifest).open_entries, self._search.spare_seeds
            )
        return True

    def rivals(self, job: TrialJob) -> tuple[str, ...]:
        """Earlier trials of equal length: at one epoch, a longer schedule has not got as far."""
        trial = job.trial
        is_searching = (
            self._is_ours(trial) and trial.stage == "search" and trial.label in self._samplers
        )
        if not (self._search.prune and is_searching) or self._halving[trial.label]:
            return ()
        return tuple(
            rival.name
            for rival in self._search_trials(trial.label)
            if rival.number < trial.number and rival.setting.recipe.epochs == job.recipe.epochs
        )

    def require_the_winner(self) -> None:
        if entries := self._standings():
            job = self._condition.job(choose(entries, self._manifest).winner[0])
            if not self._folder.has_weights(job):
                logging.getLogger("fbod").warning(
                    "%s has lost its weights, so it is trained again.", job.title
                )
                self._queue.start_over(job)
                self._queue.add(job)

    def _begin_searches(self) -> bool:
        """An entry waits for those before it that choose a value which it must share."""
        begun = len(self._samplers)
        for label, entry in self._entries.items():
            if label in self._samplers:
                continue
            choosers = set[str]().union(*self._manifest.choosers(label).values())
            if all(map(self._has_searched, choosers)):
                entries = self._standings() if choosers else []
                self._settled[label] = settled_values(self._manifest, entries, label)
                self._samplers[label] = Sampler(
                    entry.fixing(self._settled[label]), self._search, self._manifest.objectives
                )
                self.wanted[label] = self._samplers[label].trials
                self._halving[label] = Halving.of(self._condition, label, self.wanted[label])
                for trial in self._search_trials(label):
                    self._ask_for(trial)
        return len(self._samplers) > begun

    def _promote(self) -> bool:
        return any(
            halving.advance(trials, self._queue, all_are_in=len(trials) >= self.wanted[label])
            for label in self._samplers
            if (halving := self._halving[label]) and (trials := self._search_trials(label))
        )

    def _add_search_trial(self, out_of_time: Callable[[], bool]) -> bool:
        """Give another to the entry with the fewest, if its sampler has enough results to go on."""
        histories = {label: self._history(label) for label in self._samplers}
        able = [
            label
            for label, history in histories.items()
            if len(history) < self.wanted[label] and self._samplers[label].is_informed(history)
        ]
        if not able:
            return False
        history = histories[label := min(able, key=lambda label: len(histories[label]))]
        proposal = None if history and out_of_time() else self._samplers[label].propose(history)
        if proposal is None:
            self.wanted[label] = len(history)
        else:
            seed, notes = self._search.seed, proposal.notes
            self._ask_for(self._add(label, "search", seed, proposal.setting, notes=notes))
        return True

    def _rerun(self, entries: list[Standing], seeds: range) -> None:
        existing = [
            (t.label, t.seed, t.fold, t.setting) for t in self._trials if t.stage == "confirm"
        ]
        jobs = []
        for fold, seed, entry in product(range(len(self._condition.folds)), seeds, entries):
            if (entry.label, seed, fold, setting := entry.best[0].setting) not in existing:
                folds = (self._search.folds or 0) if fold else 0
                trial = self._add(entry.label, "confirm", seed, setting, fold=fold, folds=folds)
                jobs.append(self._condition.job(trial))
        # The longest first, so that no worker is left alone with one at the end.
        for job in sorted(
            jobs, key=lambda job: -guessed_cost(job, self._condition.folds[job.trial.fold])
        ):
            self._queue.add(job)

    def _add(
        self, label: str, stage: TrialStage, seed: int, setting: Setting, **more: Any
    ) -> Trial:
        number, condition = next(self._numbers), self._condition.name
        trial = Trial.of(number, label, stage, seed, setting, condition=condition, **more)
        self._folder.add_trial(trial)
        self._trials.append(trial)
        return trial

    def _ask_for(self, trial: Trial) -> None:
        is_halved = self._halving[trial.label]  # `_promote` asks then
        if not is_halved and trial.name not in self._queue.jobs:
            self._queue.add(self._condition.job(trial))

    def _history(self, label: str) -> History:
        """Under halving a sampler learns from the shortest runs, which all settings get."""
        results, trials = self._queue.results, self._search_trials(label)
        if halving := self._halving[label]:
            shortest = ((trial, results.get(halving.first_name(trial))) for trial in trials)
            return [(trial, result or results.get(trial.name)) for trial, result in shortest]
        return [(trial, results.get(trial.name)) for trial in trials]

    def _has_searched(self, label: str) -> bool:
        trials = self._search_trials(label) if label in self._samplers else None
        return trials is not None and len(trials) >= self.wanted[label] and self._have_ended(trials)

    def _have_ended(self, trials: Iterable[Trial]) -> bool:
        return all(trial.name in self._queue.results for trial in trials)

    def _search_trials(self, label: str) -> list[Trial]:
        settled = self._settled[label].items()
        own = (t for t in self._trials if (t.label, t.stage) == (label, "search"))
        return [trial for trial in own if not settled or agrees(trial, settled)]

    def _standings(self) -> list[Standing]:
        results = self._queue.results
        return standings(
            self._manifest, [(t, results[t.name]) for t in self._trials if t.name in results]
        )

    def _is_ours(self, trial: Trial) -> bool:
        in_a_fold = not trial.fold or trial.folds == self._search.folds
        return (
            trial.condition == self._condition.name and trial.label in self._entries and in_a_fold
        )

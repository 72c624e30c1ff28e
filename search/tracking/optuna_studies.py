"""Mirroring the search trials in an Optuna storage: a study per entry, for Optuna's own tools."""

import optuna
from optuna.trial import TrialState

from search.config.entry import Entry
from search.planning.sampling import as_optuna_trial, directions
from search.store.jobs import Job, Result, TrialJob
from search.store.manifest import Manifest

STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Studies:
    """`sync` may be called any number of times, also after a kill: each trial is stored once."""

    def __init__(self, manifest: Manifest, entries: list[Entry], url: str) -> None:
        storage = optuna.storages.RDBStorage(url, {"pool_pre_ping": True})
        self._metrics = manifest.search.metric
        self._spaces = {entry.label: entry.searched for entry in entries}
        self._studies = {
            label: optuna.create_study(
                storage=storage,
                study_name=f"{label} ({manifest.id[:8]})",
                directions=directions(self._metrics),
                load_if_exists=True,
            )
            for label in self._spaces
        }
        self._stored = {
            trial.user_attrs.get("trial")
            for study in self._studies.values()
            for trial in study.get_trials(deepcopy=False)
        }

    def sync(self, job: Job, result: Result | None) -> None:
        if not (isinstance(job, TrialJob) and result) or result.retryable:
            return
        trial = job.trial
        if trial.stage == "search" and trial.number not in self._stored:
            space, state = self._spaces[trial.label], STATES[result.status]
            stored = as_optuna_trial(trial, result, state, space, self._metrics)
            stored.user_attrs = {"trial": trial.number, **trial.setting.flat()}
            self._studies[trial.label].add_trial(stored)
            self._stored.add(trial.number)

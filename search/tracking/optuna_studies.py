"""Mirroring the search trials in an Optuna storage: a study per entry, for Optuna's own tools."""

import optuna

from search.config.experiment import Experiment
from search.planning.sampling import as_optuna_trial, directions
from search.store import legacy
from search.store.jobs import Job, Result, TrialJob
from search.store.manifest import Manifest


class Studies:
    """`sync` may be called any number of times, also after a kill: each trial is stored once."""

    def __init__(self, manifest: Manifest, experiment: Experiment, url: str) -> None:
        storage = optuna.storages.RDBStorage(url, {"pool_pre_ping": True})
        self._metrics, suffix = manifest.objectives, legacy.study_suffix(manifest.former_rules)
        self._spaces = {
            (entry.label, each.condition): entry.searched
            for each in experiment.under_each_condition
            for entry in each.entries
        }
        self._studies = {
            key: optuna.create_study(
                storage=storage,
                study_name=f"{', '.join(filter(None, key))} ({manifest.id[:8]}){suffix}",
                directions=directions(self._metrics),
                load_if_exists=True,
            )
            for key in self._spaces
        }
        self._stored = {
            trial.user_attrs.get("trial")
            for study in self._studies.values()
            for trial in study.get_trials(deepcopy=False)
        }

    def sync(self, job: Job, result: Result | None) -> None:
        if not (isinstance(job, TrialJob) and result) or result.retryable:
            return
        trial, key = job.trial, (job.trial.label, job.trial.condition)
        if trial.stage == "search" and trial.number not in self._stored:
            stored = as_optuna_trial(trial, result, self._spaces[key], self._metrics)
            stored.user_attrs = {"trial": trial.number, **trial.setting.flat()}
            self._studies[key].add_trial(stored)
            self._stored.add(trial.number)

"""An experiment under each of its conditions, with the footage that it then runs on."""

from dataclasses import dataclass, replace
from functools import cached_property

from fbod.storage.formats import FORMAT_VERSION
from fbod.storage.hashes import digest
from search.config.experiment import Experiment
from search.store import legacy
from search.store.data import SearchData
from search.store.defaults import with_defaults
from search.store.folder import SearchFolder
from search.store.jobs import PRIORS, Trial, TrialJob
from search.store.manifest import Manifest, data_terms, plain

LENGTH_KEYS = {"training.prior_epochs", "training.epochs", "training.steps"}


@dataclass(frozen=True)
class Condition:
    experiment: Experiment
    folds: list[SearchData]  # first the data set's own splits

    @property
    def name(self) -> str:
        return self.experiment.condition

    @property
    def data(self) -> SearchData:
        return self.folds[0]

    @cached_property
    def homes(self) -> list[str]:
        """Where each fold's priors lie. Conditions with the same data share them."""
        own = (f"{PRIORS}/on-{digest(plain(data_terms(data)))[:12]}" for data in self.folds)
        return [home if self.name or fold else PRIORS for fold, home in enumerate(own)]

    def job(self, trial: Trial, shortened: int = 1) -> TrialJob:
        """With `shortened`, a run of the trial that is so many times shorter."""
        data, job = self.folds[trial.fold], TrialJob(trial, home=self.homes[trial.fold])
        if trial.setting.labelling:  # its priors depend on what it picks, so it trains them itself
            return job
        if shortened > 1:
            job = replace(job, short=(shortened, data.windows("train")))
        return replace(job, plan=trial.plan(job.recipe, data.dataset.graded))


def data_by_home(conditions: list[Condition]) -> dict[str, SearchData]:
    return {h: d for each in conditions for h, d in zip(each.homes, each.folds, strict=True)}


def read_conditions(experiment: Experiment, folder: SearchFolder) -> list[Condition]:
    """What the file leaves to the defaults stays as the folder's search began."""
    stored = Manifest.read(folder) if folder.manifest.exists() else None
    first_format = stored.first_format if stored else FORMAT_VERSION
    conditions, known = [], dict[str, SearchData]()
    for each in experiment.under_each_condition:
        each = legacy.experiment(each) if stored and stored.former_rules else each
        config = each.data
        if earlier := stored and stored.record_of(each.condition):
            config = replace(config, frame_step=config.frame_step or earlier.data.frame_step)
        options = config, each.many_classes, first_format, _may_thin(each)
        if repr(options) not in known:
            known[repr(options)] = SearchData.read(*options)
        data = replace(known[repr(options)], most_judged=each.evaluation.frames)
        folds = data.in_folds(each.search.folds) if each.search.folds else []
        conditions.append(Condition(with_defaults(each, data), [data, *folds]))
    return conditions


def _may_thin(experiment: Experiment) -> bool:
    """Only a quick recipe that nobody has sized: with fewer frames, an epoch is shorter."""
    sized = any(entry.space.keys() & LENGTH_KEYS for entry in experiment.entries)
    return not (sized or None in experiment.crops or experiment.data.labelled_frames)

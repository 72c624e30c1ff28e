"""The defaults of `training` that depend on the search: on its data, and on when it was begun."""

from dataclasses import replace
from functools import partial

from fbod.data.sizing import large_side
from fbod.recipe import Recipe
from search.config.entry import Entry
from search.config.experiment import Experiment
from search.folder import SearchFolder
from search.manifest import first_format
from search.material import Material


def with_defaults(experiment: Experiment, material: Material, folder: SearchFolder) -> Experiment:
    # Under a label budget, nothing may depend on labels that a trial has not been given.
    side = 0.0 if experiment.labelling else large_side(material.dataset.train, material.size)
    begun_in_format_1 = first_format(folder) == 1
    windows = material.windows("train")
    if experiment.labelling:
        windows = experiment.labelling.sizes(windows)[0]

    def adapt(entry: Entry, usual: Recipe) -> Recipe:
        if begun_in_format_1:  # it keeps the defaults that its trials so far ran with
            return replace(usual, augmentation="light") if usual.augmentation == "rich" else usual
        if not entry.space.keys() & {"training.prior_epochs", "training.epochs"}:
            usual = usual.long_enough_for(windows)
        return usual.with_room_for(side)

    entries = [replace(entry, adapt=partial(adapt, entry)) for entry in experiment.entries]
    return replace(experiment, entries=entries)

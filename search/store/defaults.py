"""The defaults of `training` that depend on its data."""

from dataclasses import replace
from functools import partial

from fbod.data.sizing import large_side
from fbod.models.recipe import Recipe
from search.config.entry import Entry
from search.config.experiment import Experiment
from search.store import legacy
from search.store.data import SearchData


def with_defaults(experiment: Experiment, data: SearchData) -> Experiment:
    # Under a label budget, nothing may depend on labels that a trial has not been given.
    side = 0.0 if experiment.labelling else large_side(data.dataset.train, data.size)
    windows = data.windows("train")
    if experiment.labelling:
        windows = experiment.labelling.sizes(windows)[0]

    def adapt(entry: Entry, usual: Recipe) -> Recipe:
        given = [key.removeprefix("training.") for key in entry.space if "training." in key]
        return legacy.default_recipe(
            usual, usual.suited_to(windows, side, given), data.first_format
        )

    entries = [replace(entry, adapt=partial(adapt, entry)) for entry in experiment.entries]
    corners = {
        entry.label: [entry.with_values(each.flat()) for each in experiment.corners[entry.label]]
        for entry in entries
    }
    return replace(experiment, entries=entries, corners=corners)

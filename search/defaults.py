"""The defaults of `training` that depend on the search: on its data, and on when it was begun."""

from dataclasses import replace
from functools import partial
from typing import Any

from fbod.data.sizing import large_side
from fbod.recipe import Recipe
from search.config.entry import Entry
from search.config.experiment import Experiment
from search.material import Material

# By the format that it was begun in, a search keeps the defaults that its trials so far ran with.
EARLIER_AUGMENTATION: dict[int, Any] = {1: "light", 2: "rich"}


def with_defaults(experiment: Experiment, material: Material) -> Experiment:
    # Under a label budget, nothing may depend on labels that a trial has not been given.
    side = 0.0 if experiment.labelling else large_side(material.dataset.train, material.size)
    begun_in, windows = material.begun_in, material.windows("train")
    if experiment.labelling:
        windows = experiment.labelling.sizes(windows)[0]

    def adapt(entry: Entry, usual: Recipe) -> Recipe:
        if usual.augmentation == "upright" and begun_in in EARLIER_AUGMENTATION:
            usual = replace(usual, augmentation=EARLIER_AUGMENTATION[begun_in])
        given = [key.removeprefix("training.") for key in entry.space if "training." in key]
        return usual if begun_in == 1 else usual.suited_to(windows, side, given)

    entries = [replace(entry, adapt=partial(adapt, entry)) for entry in experiment.entries]
    extremes = {
        entry.label: [entry.with_values(each.flat()) for each in experiment.extremes[entry.label]]
        for entry in entries
    }
    return replace(experiment, entries=entries, extremes=extremes)

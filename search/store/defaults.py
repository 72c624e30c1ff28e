"""The defaults of `training` that depend on its data."""

from dataclasses import replace
from functools import partial

from fbod.data.sizing import object_sizes
from fbod.models.recipe import Recipe
from search.config.entry import Entry
from search.config.experiment import Experiment
from search.store import legacy
from search.store.data import SearchData


def with_defaults(experiment: Experiment, data: SearchData) -> Experiment:
    # Under a label budget, nothing may depend on labels that a trial has not been given.
    side, variety = (
        (0.0, 1.0) if experiment.labelling else object_sizes(data.dataset.train, data.size)
    )
    windows, budget = data.windows("train"), experiment.labelling
    windows = budget.sizes(windows)[-1] if budget else windows

    def completed(entry: Entry) -> Entry:
        given = [key.removeprefix("training.") for key in entry.space if "training." in key]
        entry = replace(
            entry,
            adapt=partial(Recipe.fitting, side=side, variety=variety),
            lengthen=partial(_lengthened, windows=windows, given=given, budget=bool(budget)),
        )
        return legacy.entry(entry, given, data.windows("train"), side, data.first_format)

    entries = list(map(completed, experiment.entries))
    corners = {
        entry.label: [entry.with_values(each.flat()) for each in experiment.corners[entry.label]]
        for entry in entries
    }
    return replace(experiment, entries=entries, corners=corners)


def _lengthened(recipe: Recipe, windows: int, given: list[str], budget: bool) -> Recipe:
    if not budget:
        return recipe.long_enough(windows, given)
    # A cycle's prior is part of its `epochs`.
    cycle = replace(recipe, prior_epochs=0).long_enough(windows, given, same_steps=True)
    return replace(recipe, steps=cycle.steps)

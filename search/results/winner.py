"""The winning trial's model, as it stands and as it is handed over."""

import logging
from dataclasses import replace
from pathlib import Path

from fbod.trained.model import TrainedModel, load_model
from fbod.training.finishing import finished
from fbod.training.train import Training
from search.results.search_results import SearchResults
from search.store import legacy
from search.store.data import SearchData
from search.store.folder import holds_model


def leading_model(results: SearchResults, data: SearchData) -> TrainedModel:
    (trial, _), folder = results.winner, results.folder
    selection, picked = folder.matches(trial, "selection"), folder.picked(trial)
    return legacy.trial_model(folder.path / trial.name, data, selection, picked)


def final_model(results: SearchResults, data: SearchData, files: list[Path]) -> TrainedModel:
    """On little footage it trains once more. `files` are the experiment's weights, as of today."""
    model, (trial, _) = leading_model(results, data), results.winner
    alone = results.folder.matches(trial, "selection")[model.detecting_peer]
    model = finished(model, data, alone, results.metric, legacy.calibrates(data.first_format))
    setting, home = trial.setting, results.folder.on_all_clips(trial)
    parts = setting.recipe, setting.make_strategy(), setting.prior, trial.seed
    training = Training(setting.model.relocated(files), *parts, data.config.easy_share)
    if setting.labelling or not training.wants_more(data):
        return model
    if not holds_model(home, trial.peers):
        logging.getLogger("fbod").warning("Training the winner again, on the selection clips too.")
        (home / "model.json").unlink(missing_ok=True)  # it may be what is damaged
        training.repeated(model, data).save(home)
    stored = load_model(home)
    return replace(model, peers=stored.peers, namer=stored.namer)

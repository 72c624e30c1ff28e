from statistics import fmean

import pytest

from search.config.experiment import load_experiment
from search.planning.sampling import Sampler, importances
from search.results.standings import pareto_front
from search.store.jobs import Result, Trial
from search.worker.pruning import should_prune


@pytest.fixture
def sample(tmp_path):
    def sample(entry, search, objective=lambda parameters: 0.5):
        path = tmp_path / "experiment.yaml"
        path.write_text(f"data: {{synthetic: {{}}}}\nstrategies: [{entry}]\nsearch: {search}")
        experiment, history = load_experiment(path), []
        # A new sampler each time, as after a restart.
        while len(history) < (sampler := Sampler(*experiment.entries, experiment.search)).trials:
            setting = sampler.propose(history)
            result = Result(
                "complete", selection=[{"ap50": objective(setting.parameters), "fdr": 0.1}]
            )
            history.append((Trial(len(history), "entry", "search", 0, setting, 1), result))
        return [trial.setting.parameters for trial, _ in history]

    return sample


@pytest.mark.parametrize("search", ["sampler: tpe", "sampler: random", "metric: [ap50, fdr]"])
def test_the_papers_setting_comes_first_and_e1_stays_below_e2(sample, search):
    overlapping = "e1: {low: 0, high: 1}, e2: {low: 0, high: 1}"
    entry = f"{{name: cpl-bc, xi0: {{low: 0.5, high: 0.9}}, m: [1, 3], {overlapping}}}"
    tried = sample(entry, f"{{trials: 25, {search}}}", lambda p: p["e1"] - p["e2"])
    assert tried[0].items() >= {"xi0": 0.8, "e1": 0.1, "e2": 0.9, "m": 3, "r": 1}.items()
    assert all(each["e1"] < each["e2"] and 0.5 <= each["xi0"] <= 0.9 for each in tried)
    assert len({str(each) for each in tried}) == 25


def test_a_grid_holds_each_valid_setting_once(sample):
    entry = "{name: cpl-bc, e1: {low: 0.1, high: 0.7, step: 0.2}, e2: [0.4, 0.9]}"
    tried = [(each["e1"], each["e2"]) for each in sample(entry, "{sampler: grid}")]
    assert tried[0] == (0.1, 0.9)
    assert sorted(tried) == [(0.1, 0.4), (0.1, 0.9), (0.3, 0.4), (0.3, 0.9), (0.5, 0.9), (0.7, 0.9)]


def test_focal_parameters_are_sampled_only_with_focal(sample):
    tried = sample(
        "{name: cpl-discrepancy, discrepancy: [l2, focal], alpha: [0.1, 0.5]}", "{trials: 20}"
    )
    assert sorted((p["discrepancy"], p.get("alpha")) for p in tried) == [
        ("focal", 0.1),
        ("focal", 0.5),
        ("l2", None),
    ]


def test_tpe_closes_in_on_the_best_value(sample):
    def distance(sampler):
        entry = "{name: spl-bc, xi0: {low: 0, high: 1}}"
        tried = sample(entry, f"{{trials: 30, sampler: {sampler}}}", lambda p: -abs(p["xi0"] - 0.2))
        return fmean(abs(each["xi0"] - 0.2) for each in tried[15:])

    assert distance("tpe") < distance("random") / 2


def test_pruning_keeps_the_leaders_and_waits_for_rivals():
    assert should_prune([0.6], [[0.5], [0.6], [0.7]], 2)
    assert not should_prune([0.7], [[0.5], [0.6], [0.7]], 2)
    assert not should_prune([0.1], [[0.5]], 2)


def test_the_pareto_front():
    points = {"sharp": (0.6, 0.1), "keen": (0.8, 0.3), "beaten": (0.6, 0.2)}
    finished = [
        (name, Result("complete", selection=[{"ap50": a, "fdr": f}]))
        for name, (a, f) in points.items()
    ]
    assert [name for name, _ in pareto_front(finished, ["ap50", "fdr"])] == ["sharp", "keen"]


def test_importance_points_to_the_parameter_that_matters(tmp_path):
    path = tmp_path / "experiment.yaml"
    entry = "{name: spl-bc, xi0: {low: 0, high: 1}, m: [1, 2, 3]}"
    path.write_text(
        f"data: {{synthetic: {{}}}}\nstrategies: [{entry}]\nsearch: {{sampler: random}}"
    )
    experiment, history = load_experiment(path), []
    for number in range(30):
        setting = Sampler(*experiment.entries, experiment.search).propose(history)
        result = Result("complete", selection=[{"ap50": setting.parameters["xi0"]}])
        history.append((Trial(number, "spl-bc", "search", 0, setting, 1), result))
    assert importances(experiment.entries[0].searched, "ap50", history)["xi0"] > 0.7

from collections import Counter
from statistics import fmean

import numpy as np
import pytest

from search.config.experiment import load_experiment
from search.planning.sampling import Sampler, as_optuna_trial
from search.report.importance import importances
from search.results.standings import pareto_front
from search.store.jobs import Result, Trial
from search.worker.pruning import should_prune
from strategies.errors import InputError


@pytest.fixture
def sample(tmp_path):
    def sample(entry, search, objective=lambda parameters: 0.5):
        path = tmp_path / "experiment.yaml"
        path.write_text(f"data: {{synthetic: {{}}}}\nstrategies: [{entry}]\nsearch: {search}")
        experiment, history = load_experiment(path), []
        # A new sampler each time, as after a restart.
        while len(history) < (sampler := Sampler(*experiment.entries, experiment.search)).trials:
            setting, notes = (proposal := sampler.propose(history)).setting, proposal.notes
            result = Result(
                "complete", selection=[{"ap50": objective(setting.parameters), "fdr": 0.1}]
            )
            history.append(
                (Trial(len(history), "entry", "search", 0, setting, 1, notes=notes), result)
            )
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


@pytest.mark.parametrize(
    "sampler",
    [
        "tpe",
        "{name: gp}",
        "{name: cma-es, popsize: 4}",
        "{name: NSGAIISampler, population_size: 5}",
    ],
)
def test_a_guided_sampler_closes_in_on_the_best_value(sample, sampler):
    def distance(sampler):
        entry = "{name: spl-bc, xi0: {low: 0, high: 1}, e1: {low: 0, high: 0.3}}"
        tried = sample(entry, f"{{trials: 30, sampler: {sampler}}}", lambda p: -abs(p["xi0"] - 0.2))
        return fmean(abs(each["xi0"] - 0.2) for each in tried[15:])

    assert distance(sampler) < 0.6 * distance("random")


def test_a_sobol_sequence_goes_on_from_trial_to_trial(sample):
    tried = sample("{name: spl-bc, xi0: {low: 0, high: 1}}", "{trials: 9, sampler: qmc}")
    assert sorted(each["xi0"] for each in tried[1:]) == [n / 8 for n in range(8)]


@pytest.mark.parametrize(
    ("search", "cause"),
    [
        ("sampler: tep", "Did you mean 'tpe'"),
        ("sampler: {name: gp, n_startup: 3}", "Did you mean 'n_startup_trials'"),
        ("prune: {name: percentile, percentile: 200}", "between 0 and 100"),
        ("prune: threshold", "lower or upper"),
    ],
)
def test_a_wrong_sampler_or_pruner_is_refused_with_its_line(sample, search, cause):
    with pytest.raises(InputError, match=f"experiment.yaml:3: search.*{cause}"):
        sample("spl-bc", f"{{{search}}}")


def test_an_adaptive_sampler_waits_for_results_and_is_told_values_and_pruning(tmp_path):
    path = tmp_path / "experiment.yaml"
    path.write_text(
        "data: {synthetic: {}}\nstrategies: [{name: spl-bc, m: [7, 9], xi0: {low: 0, high: 1}}]"
    )
    (entry,), search = (experiment := load_experiment(path)).entries, experiment.search
    sampler, trials, ended, known = Sampler(entry, search), [], 0, []
    pruned = Result("pruned", selection=[{"ap50": 0.1}])
    while len(trials) < sampler.trials:  # on as many slots as it could use
        history = [(trial, pruned if trial.number < ended else None) for trial in trials]
        if sampler.is_informed(history):
            trials.append(Trial(len(trials), "e", "search", 0, sampler.propose(history).setting, 1))
            known.append(ended)
        else:
            ended += 1
    assert known[:6] == [0] * 6
    assert all(count >= max(6, 2 / 3 * n) for n, count in enumerate(known[6:], 6))
    told = as_optuna_trial(trials[0], pruned, entry.searched, ["ap50"])
    assert (told.state.name, told.params["m"]) == ("PRUNED", trials[0].setting.parameters["m"])


def test_pruning_keeps_the_leaders_and_waits_for_rivals():
    assert should_prune(True, [0.6], [[0.5], [0.6], [0.7]], 2)
    assert not should_prune(True, [0.7], [[0.5], [0.6], [0.7]], 2)
    assert not should_prune(True, [0.1], [[0.5]], 2)


@pytest.mark.parametrize("name", ["median", "hyperband", "successive-halving"])
def test_optunas_pruners_stop_a_trailing_trial_but_never_in_its_slow_start(name):
    rivals, pruner = [[0.5 + n / 100] * 10 for n in range(12)], {"name": name}
    assert not should_prune(pruner, [0.0] * 3, rivals, 10)
    assert should_prune(pruner, [0.0] * 4, rivals, 10)
    assert not should_prune(pruner, [0.9] * 4, rivals, 10)


def test_the_pareto_front():
    points = {"sharp": (0.6, 0.1), "keen": (0.8, 0.3), "beaten": (0.6, 0.2)}
    finished = [
        (name, Result("complete", selection=[{"ap50": a, "fdr": f}]))
        for name, (a, f) in points.items()
    ]
    assert [name for name, _ in pareto_front(finished, ["ap50", "fdr"])] == ["sharp", "keen"]


def test_importance_names_the_parameter_that_matters_and_hardly_ever_noise():
    rng, named = np.random.default_rng(0), Counter()
    for _ in range(200):
        settings = [
            {"a": rng.random(), "b": rng.random(), "c": rng.choice(["x", "y"])} for _ in range(16)
        ]
        noise = rng.normal(0, 0.05, 16)
        scores = noise - [abs(each["a"] - 0.4) for each in settings]
        named.update(importances("abc", settings, scores).keys())
        named["noise"] += bool(importances("abc", settings[:8], noise[:8]))
    assert named["a"] > 180
    assert max(named["b"] + named["c"], named["noise"]) <= 15

"""A trial's own failure counts against its entry. The machine's does not."""

import os
from types import SimpleNamespace

import pytest

from fbod.models import ModelSpec
from fbod.models.recipe import Recipe
from fbod.runtime.seeds import derive_seed
from search.config.experiment import load_experiment
from search.config.sections import Search
from search.config.setting import Setting
from search.results.choice import choose
from search.results.standings import standings
from search.store.data import SearchData
from search.store.defaults import with_defaults
from search.store.jobs import Result, Trial
from tests.searching import QUICK, command, rows, summary, write_experiment

pytestmark = pytest.mark.slow
PLUG_IN = """
import os, re, torch
from pathlib import Path
from strategies import Strategy, register

def doing(action):
    def minimizer(scores, _):
        if len(scores) > 64:  # past the rehearsal
            action()
        return torch.ones(len(scores))
    return Strategy(minimizer)

@register("unlucky")
def unlucky():
    def diverge():
        Path(HERE, "niceness").write_text(str(os.nice(0)))
        if torch.initial_seed() in UNLUCKY:
            raise ArithmeticError("NaN")
    return doing(diverge)

@register("broken")
def broken():
    return doing(lambda: 1 / 0)

@register("hangs")
def hangs():
    return doing(lambda: re.match("(a*)*b", "a" * 99))  # which holds Python's lock

@register("sticky")
def sticky():
    def spoil_the_first_process():
        mark = Path(HERE, "spoilt")
        if not mark.exists():
            mark.write_text(str(os.getpid()))
        if mark.read_text() == str(os.getpid()):
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
    return doing(spoil_the_first_process)

@register("greedy")
def greedy():
    return doing(lambda: torch.empty(2**60))
"""


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failed")
    unlucky = [derive_seed(seed, "paced", 0, "weigh", 0) for seed in (1, 2)]
    (folder / "mine.py").write_text(f"{PLUG_IN}HERE, UNLUCKY = {str(folder)!r}, {unlucky}\n")
    file = write_experiment(
        folder,
        plugins=["mine.py"],
        strategies=["all-samples", "hangs", "unlucky", "broken", "sticky", "greedy"],
        training=QUICK["training"] | {"epochs": 1},
        search={"seeds": 3, "stall_limit": "8s"},
    )
    return folder / "out", command(file, "--output", folder / "out", status=1)


def by_label(records):
    return {record["label"]: record for record in records}


def test_failed_reruns_rank_as_zero_and_give_the_verdict_failed(searched):
    output, done = searched
    found = summary(output)
    ranking = by_label(found["ranking"])
    (finished,) = rows(output, label="unlucky", stage="confirm", status="complete")
    assert ranking["unlucky"]["score"] == pytest.approx(float(finished["ap50"]) / 3)
    assert (ranking["unlucky"]["reruns"], ranking["unlucky"]["failed_reruns"]) == (1, 2)
    assert list(ranking)[:3] == ["all-samples", "sticky", "unlucky"]
    assert {(c["label"], c["verdict"]) for c in found["comparisons"]} == {
        *((label, "failed") for label in ("hangs", "unlucky", "broken")),
        *((label, "unclear") for label in ("sticky", "greedy")),
    }
    for text in (done.stdout, (output / "report.html").read_text()):
        assert "unlucky failed in 2 of 3 reruns" in text
        assert "broken failed in all of its search trials: ZeroDivisionError" in text
    table = by_label(rows(output / "table.csv"))
    assert [table[label]["ap50_verdict"] for label in ("unlucky", "broken")] == ["failed"] * 2
    assert "| unlucky | 1 of 3 |" in (output / "table.md").read_text()


def chosen(**figures):
    """Each entry has its search trial's score, and then its reruns'. None is a failure."""

    def run(label, seed, ap50):
        setting = Setting("all-samples", {}, "all", ModelSpec("fbod-nano"), Recipe())
        trial = Trial(seed, label, "confirm" if seed else "search", seed, setting, 1)
        return trial, Result("complete", selection=[{"ap50": ap50}]) if ap50 else Result("failed")

    finished = [run(label, *each) for label, own in figures.items() for each in enumerate(own)]
    manifest = SimpleNamespace(
        labels=list(figures), search=Search(), choosers=lambda _: {}, former_rules=False
    )
    return choose(standings(manifest, finished), manifest).winner[0]


def test_an_entry_does_not_win_by_the_seeds_that_it_survived():
    assert chosen(plain=[0.6, 0.7, 0.5, 0.5], copy=[0.6, 0.7, None, None]).label == "plain"


def test_the_baseline_is_handed_over_unless_another_leads_by_more_than_noise():
    plain = [0.6, 0.60, 0.64, 0.56]
    assert chosen(plain=plain, lucky=[0.6, 0.70, 0.60, 0.55]).label == "plain"
    assert chosen(plain=plain, steady=[0.6, 0.62, 0.665, 0.58]).label == "steady"


def test_spare_seeds_choose_nothing_since_the_test_clips_gave_them():
    winner = chosen(plain=[0.6, 0.6, 0.7, 0.6, *[0.8] * 4], open=[0.6, 0.6, 0.6, 0.6, *[0.99] * 4])
    assert (winner.label, winner.seed) == ("plain", 2)


def test_a_stalled_trial_is_named_and_ended(searched):
    (hung,) = rows(searched[0], label="hangs")
    line = 1 + next(n for n, text in enumerate(PLUG_IN.splitlines()) if "re.match" in text)
    assert hung["status"] == "failed"
    assert hung["error"].endswith(f"mine.py:{line}.")
    assert "hangs #1: It made no step for" in searched[1].stderr
    assert [Search(time_budget=each).stall_seconds for each in (None, 120, 1)] == [300, 120, 30]


def test_after_a_cuda_error_the_trial_goes_on_in_a_new_worker(searched):
    assert (searched[0].parent / "spoilt").exists()
    assert [row["status"] for row in rows(searched[0], label="sticky")] == ["complete"] * 4


def test_a_lack_of_memory_is_not_the_trials_failure(searched):
    output, done = searched
    assert [row["status"] for row in rows(output, label="greedy")] == ["interrupted"]
    assert by_label(summary(output)["ranking"])["greedy"]["failed_search_trials"] == 0
    assert "The search is not over" in done.stdout


def test_workers_run_at_the_commands_own_priority(searched):
    assert (searched[0].parent / "niceness").read_text() == str(os.nice(0))


def test_the_reruns_that_a_time_budget_allows_for_have_their_real_length(tmp_path):
    experiment = load_experiment(write_experiment(tmp_path, training={}))
    experiment = with_defaults(experiment, SearchData.read(experiment.data))
    assert {setting.recipe.steps for setting in experiment.settings} == {2000}

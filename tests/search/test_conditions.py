"""One real search with conditions, successive halving, folds, and a searched width."""

import json
import shutil
import subprocess
from statistics import fmean

import pytest
from mlflow import MlflowClient

from search.config.experiment import load_experiment
from search.report.latex import Block, latex_tables
from search.store.conditions import read_conditions
from search.store.folder import SearchFolder
from search.tracking.database import database_uri
from strategies.errors import InputError
from tests.conftest import TINY
from tests.searching import command, rows, summary, write_experiment

SECTIONS = {
    "data": {"synthetic": TINY, "groups": []},
    "model": {"name": "fbod-nano", "width": [4, 8]},
    "training": {"prior_epochs": 3, "epochs": 2, "batch_size": 8},
    "strategies": ["all-samples", {"name": "spl-bc", "xi0": {"low": 0.1, "high": 0.9}}],
    "search": {"trials": 3, "seeds": 2, "prune": "successive-halving", "folds": 2},
}
CONDITIONS = {"clean": {}, "loose & $few": {"data.label_noise": {"jitter": 1}, "model.width": 6}}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """It first runs with no conditions and no reruns, and is then extended."""
    output = (folder := tmp_path_factory.mktemp("conditions")) / "output"
    command(write_experiment(folder, **SECTIONS), "--output", output, "--set", "search.seeds=0")
    before = rows(output)
    file = write_experiment(folder, **SECTIONS, conditions=CONDITIONS)
    command(file, "--output", output)
    return file, output, before


@pytest.mark.slow
def test_a_search_that_gains_conditions_goes_on_as_the_first(searched):
    _, output, before = searched
    assert rows(output, condition="clean", stage="search") == [
        row | {"condition": "clean"} for row in before
    ]
    assert rows(output, trial=str(summary(output)["best"]["trial"]))[0]["condition"] == "clean"
    assert {row["model.width"] for row in rows(output, condition="loose & $few")} == {"6"}


@pytest.mark.slow
def test_every_entry_gets_the_width_that_the_baseline_chose(searched):
    own = rows(searched[1], condition="clean")
    best = max(
        (row for row in own[:2] if row["label"] == "all-samples"), key=lambda r: float(r["ap50"])
    )
    assert {row["model.width"] for row in own[:2]} == {"4", "8"}
    assert {row["model.width"] for row in own[2:]} == {best["model.width"]}


@pytest.mark.slow
def test_halving_trains_in_full_only_the_best_of_the_short_runs(searched):
    own = rows(searched[1], condition="clean", label="spl-bc", stage="search")
    folder = SearchFolder(searched[1])
    short = {row["trial"]: folder.result(f"short/{row['trial']}-by-3").merit("ap50") for row in own}
    assert sorted(row["status"] for row in own) == ["complete", "pruned", "pruned"]
    assert [row["trial"] for row in own if row["status"] == "complete"] == [
        max(short, key=short.get)
    ]


@pytest.mark.slow
def test_a_difference_is_over_all_folds_by_their_clips(searched):
    output = searched[1]
    assert len(summary(output)["comparisons"]) == 2 * len(CONDITIONS)
    for found in summary(output)["comparisons"][::2]:
        own, base = (
            [
                float(r["test_ap50"])
                for r in rows(output, condition=found["condition"], label=label, stage="confirm")
            ]
            for label in ("spl-bc", "all-samples")
        )
        assert len(own) == 2 * 3  # each fold has four clips, as the test has
        assert found["difference"] == pytest.approx(fmean(own) - fmean(base))


@pytest.mark.slow
def test_only_the_winners_run_is_marked_and_holds_the_detector(searched):
    client = MlflowClient(database_uri(SearchFolder(searched[1])))
    runs = client.search_runs([client.get_experiment_by_name("quick").experiment_id])
    (winner,) = rows(searched[1], trial=str(summary(searched[1])["best"]["trial"]))
    marked = [
        run for run in runs if run.data.tags.get("winner") == "true" or "★" in run.info.run_name
    ]
    holding = [run for run in runs if client.list_artifacts(run.info.run_id, "best")]
    assert [run.info.run_id for run in marked + holding] == [winner["run_id"]] * 2
    assert not any("error" in run.data.tags for run in runs)
    assert all((r.data.tags["tested"] == "true") == ("test_ap50" in r.data.metrics) for r in runs)


@pytest.mark.slow
def test_each_plot_is_a_file_with_its_legend_and_a_finished_search_rests(searched, cli):
    file, output, _ = searched
    stems = {path.stem for path in output.glob("figures/*.svg")}
    assert stems == {path.stem for path in output.glob("figures/*.pdf")}
    assert len(stems) == (output / "report.html").read_text().count("image/svg+xml")
    assert "spl-bc" in (output / "figures/loose-few-learning.svg").read_text()
    assert "Running" not in cli(file, "--output", output).out
    assert (
        "the file has none" in cli(file, "--output", output, "--set", "conditions=", status=2).err
    )
    changed = 'conditions.clean={"training.lr": 0.5}'
    assert (
        "clean: all-samples: training.lr"
        in cli(file, "--output", output, "--set", changed, status=2).err
    )


def test_folds_test_each_training_clip_once_on_unspoilt_labels_and_never_train_on_test(tmp_path):
    file = write_experiment(tmp_path, **SECTIONS, conditions=CONDITIONS)
    clean, loose = read_conditions(load_experiment(file), SearchFolder(tmp_path / "output"))
    truth = {clip.name: clip.boxes["corners"].tolist() for clip in clean.data.dataset.train}
    folds = [each.dataset for each in loose.folds[1:]]
    assert {c.name: c.boxes["corners"].tolist() for fold in folds for c in fold.test} == truth
    assert all(sorted(c.name for c in fold.train + fold.test) == sorted(truth) for fold in folds)
    assert len({*clean.homes, *loose.homes}) == 6


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"search.seeds": 1}, "a condition may set"),
        ({"strategies.spl-bc.label": "x"}, "a condition may set"),
        ({"training": {"lr": -1}}, "conditions.odd.training.lr: should be greater"),
        ({"data.sise": 1}, "Did you mean 'size'"),
    ],
)
def test_a_wrong_condition_is_refused(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        load_experiment(write_experiment(tmp_path, **SECTIONS, conditions={"odd": change}))


def test_a_conditions_section_adds_to_the_files(tmp_path):
    changes = {"slow": {"training": {"lr": 0.5}, "strategies.cpl-bc.m": 7}}
    setting = load_experiment(write_experiment(tmp_path, conditions=changes)).corners["cpl-bc"][0]
    assert (setting.recipe.lr, setting.recipe.epochs, setting.parameters["m"]) == (0.5, 4, 7)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_widest_tables_fit_an_article(tmp_path):
    names = ["W" * 100, "cpl-discrepancy", "$a_b$ & 5% [red]|\\~" * 4]
    figures = [[name, "10 of 12", *["0.888 ± 0.888"] * 5] for name in names]
    differences = [[name, *["+0.888 (-0.888 to +0.888), unclear"] * 2] for name in names]
    blocks = [
        Block(["Strategy", "Seeds", "AP50", "AP75", "AP", "FDR", "Recall"], {names[0]: figures}),
        Block(["Strategy", "AREA_AP50 difference", "FDR difference"], {names[2]: differences}),
    ]
    page = "\\documentclass{article}\\begin{document}\n%s\\end{document}"
    (tmp_path / "paper.tex").write_text(page % latex_tables(blocks, json.dumps(names)))
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, "Overfull" in done.stdout) == (0, False), done.stdout


def test_long_footage_is_thinned_and_judged_on_a_sample_unless_the_file_sizes_it(
    tmp_path, halmstad
):
    def read(**sections):
        file = write_experiment(tmp_path, data={"path": str(halmstad), "groups": []}, **sections)
        (condition,) = read_conditions(load_experiment(file), SearchFolder(tmp_path / "output"))
        return condition.data.config.frame_step, condition.data.judged("test")

    assert read(training={}) == (4, pytest.approx(4508 / 30 * 2, abs=14))  # 14 clips
    assert read(evaluation={"frames": "all"}) == (1, 4508)

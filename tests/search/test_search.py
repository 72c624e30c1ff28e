"""One real search, looked at from every side."""

import json
import re
import shutil
import socket
import subprocess
import time
from html.parser import HTMLParser

import numpy as np
import psutil
import pyarrow as pa
import pytest
import torch
from mlflow import MlflowClient

import fbod
from benchmarks.faults import survivors
from fbod.training.data import TrainingData
from fbod.training.finishing import finished
from search.store.folder import SearchFolder
from search.tracking.database import database_uri
from strategies import make_strategy
from tests import services
from tests.searching import (
    COMMAND,
    METRICS,
    QUICK,
    command,
    confidences,
    fresh_command,
    metrics,
    rows,
    summary,
    write_experiment,
)

pytestmark = pytest.mark.slow
NASTY = "=1+1 <script>x</script> $a_b$ & 5% [red]|"
FOCAL = {"name": "cpl-discrepancy", "xi0": 0.2}
ENTRIES = [
    "all-samples",
    {"name": "all-samples", "label": NASTY},
    "easy-samples",
    {"name": "spl-bc", "xi0": 0.6, "prior": "easy", "floor": 0},
    {
        "name": "cpl-bc",
        "xi0": {"low": 0.3, "high": 0.9},
        "e1": {"low": 0, "high": 0.3},
        "m": [1, 3],
        "floor": 0,
    },
    FOCAL | {"alpha": 0.1},
    FOCAL | {"label": "alpha", "alpha": 0.9},
    FOCAL | {"label": "gamma", "alpha": 0.1, "gamma": 0},
    {
        "name": "cpl-bc",
        "label": "per-batch",
        "xi0": 0.6,
        "floor": 0,
        "training": {"exchange_every": "batch"},
    },
]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    search = {"trials": 2, "seeds": 2, "metric": ["ap50", "fdr"]}
    file = write_experiment(folder, strategies=ENTRIES, search=search)
    return file, folder / "runs" / "quick", fresh_command(file, cwd=folder)


@pytest.fixture
def output(searched):
    return searched[1]


@pytest.fixture
def copied(output, tmp_path):
    return shutil.copytree(output, tmp_path / "moved here")


def tables_of(output, label):
    return confidences(output, rows(output, label=label, stage="search")[0])


def test_the_terminal_shows_a_ranking_and_no_library_chatter(searched):
    done = searched[2]
    assert done.stderr == ""
    assert not re.search("ray|optuna|warn|INFO", done.stdout.replace(str(searched[1]), ""), re.I)
    assert "fbod-search ui runs/quick" in done.stdout
    assert NASTY in done.stdout


def test_trials_csv_has_a_row_per_trial_and_test_figures_only_in_confirm_rows(output):
    search, confirm = rows(output, stage="search"), rows(output, stage="confirm")
    assert (len(search), len(confirm)) == (len(ENTRIES) + 1, 2 * len(ENTRIES))
    assert {row["status"] for row in search + confirm} == {"complete"}
    assert {row["seed"] for row in search} == {"0"}
    assert {row["seed"] for row in confirm} == {"1", "2"}
    assert not any(value for row in search for value in metrics(row, "test_"))
    assert all(value for row in confirm for value in metrics(row, "test_"))
    best = max(rows(output, label="cpl-bc", stage="search"), key=lambda row: float(row["ap50"]))
    assert {row["xi0"] for row in rows(output, label="cpl-bc", stage="confirm")} == {best["xi0"]}
    assert (
        len(list((output / "priors").iterdir())) == 3 * 3
    )  # a seed has two peers' and an easy one


@pytest.mark.parametrize("label", ["cpl-bc", "spl-bc", "per-batch"])
def test_weights_follow_from_the_right_peers_confidences(output, label):
    for row in rows(output, label=label):
        table, (xi0, e1, e2, m) = (
            confidences(output, row),
            (float(row[k]) for k in ("xi0", "e1", "e2", "m")),
        )
        if label != "per-batch":
            schedule = xi0 * np.clip((e2 - table["epoch"] / 4) / (e2 - e1), 0, 1)
            assert table["threshold"] == pytest.approx(schedule)
        own = (table["confidence"] > table["threshold"]) * table["confidence"] ** (1 / m)
        assert 0 < (own > 0).mean() < 1
        if label == "spl-bc":
            assert own.shape[1] == 1
            assert table["weight"] == pytest.approx(own)
        else:
            assert table["weight"] == pytest.approx(own[:, ::-1])
            assert np.abs(own[:, 0] - own[:, 1]).mean() > 0.01, "the peers differ"


def test_easy_samples_trains_on_the_easy_grades(output):
    table = tables_of(output, "easy-samples")
    assert (table["weight"] == (table["grade"] <= 1)).all()
    assert 0 < table["weight"].mean() < 1


@pytest.mark.parametrize("changed", ["alpha", "gamma"])
def test_alpha_and_gamma_change_the_weights_materially(output, changed):
    base, other = tables_of(output, "cpl-discrepancy"), tables_of(output, changed)
    assert (base["confidence"][0] == other["confidence"][0]).all()
    admitted = base["weight"][0] > 0
    assert np.abs(other["weight"][0][admitted] / base["weight"][0][admitted] - 1).mean() > 0.1


def test_a_new_trial_reads_its_priors_cached_scores_and_nothing_else_runs(searched, copied):
    for path in copied.glob("priors/*/scores.arrow"):  # a scoring pass could not give these
        table = pa.ipc.open_file(path.read_bytes()).read_all()
        marked = table.set_column(0, "confidence", [np.full(len(table), 0.625, np.float32)])
        with pa.ipc.new_file(path, marked.schema) as writer:
            writer.write_table(marked)
    before = rows(copied)
    command(searched[0], "--output", copied, "--set", "search.trials=3")
    assert rows(copied)[: len(before)] == before
    new = rows(copied)[len(before)]
    assert (new["label"], new["stage"]) == ("cpl-bc", "search")
    assert (confidences(copied, new)["confidence"][0] == 0.625).all()
    assert [
        point["scoring_passes"] for point in SearchFolder(copied).curve(f"trials/{new['trial']}")
    ] == [0, 1, 1, 1]


def test_identical_entries_differ_by_nothing(output):
    comparisons = summary(output)["comparisons"]
    assert len(comparisons) == 2 * (len(ENTRIES) - 1)
    twins = [
        (c["metric"], c["difference"], c["verdict"]) for c in comparisons if c["label"] == NASTY
    ]
    assert twins == [("ap50", 0, "unclear"), ("fdr", 0, "unclear")]


def test_differences_are_those_of_the_table(output):
    def mean(label):
        return np.mean(
            [float(row["test_ap50"]) for row in rows(output, label=label, stage="confirm")]
        )

    (found,) = (
        c for c in summary(output)["comparisons"] if (c["label"], c["metric"]) == ("cpl-bc", "ap50")
    )
    assert found["difference"] == pytest.approx(mean("cpl-bc") - mean("all-samples"))
    assert found["low"] < found["difference"] < found["high"]


def test_best_is_no_worse_than_the_baseline_on_selection_and_evaluates_as_summarised(
    output, tiny_folder, tiny_dataset, cli
):
    best, confirm = summary(output)["best"], rows(output, stage="confirm")
    means = {
        row["label"]: sum(float(r["ap50"]) for r in confirm if r["label"] == row["label"])
        for row in confirm
    }
    assert means[rows(output, trial=str(best["trial"]))[0]["label"]] >= means["all-samples"]
    evaluated = json.loads(cli("evaluate", output / "best", tiny_folder, "--json").out)
    assert {name: evaluated[name] for name in METRICS} == pytest.approx(best["test"], abs=0.02)
    page, found = (output / "report.html").read_text(), evaluated["recall_at_threshold"]
    boxes, frames = (
        sum(map(count, tiny_dataset.test))
        for count in (lambda c: len(c.boxes), lambda c: len(c.frames))
    )
    assert f"Misses: {round((1 - found) * boxes)}<" in page
    assert f"False alarms: {round(evaluated['false_alarms_per_frame'] * frames)}<" in page
    assert summary(output)["pareto"]


def test_the_experiment_file_in_best_retrains_it(output, tmp_path):
    same_cores = f"resources={json.dumps(QUICK['resources'])}"
    command(output / "best" / "experiment.yaml", "--output", tmp_path, "--set", same_cores)
    (original,), (again,) = (
        rows(output, trial=str(summary(output)["best"]["trial"])),
        rows(tmp_path),
    )
    assert metrics(again) == metrics(original)
    assert summary(tmp_path)["best"]["test"] == pytest.approx(
        summary(output)["best"]["test"], abs=0.02
    )


def test_mlflow_holds_every_run_also_in_a_moved_folder(copied):
    client = MlflowClient(database_uri(SearchFolder(copied)))
    runs = client.search_runs([client.get_experiment_by_name("quick").experiment_id])
    assert sorted(run.info.run_id for run in runs) == sorted(row["run_id"] for row in rows(copied))
    assert {run.info.status for run in runs} == {"FINISHED"}
    row = rows(copied, label="alpha")[0]
    run = client.get_run(row["run_id"])
    assert (run.info.run_name, run.data.params["alpha"]) == (f"alpha #{row['trial']}", "0.9")
    assert run.data.metrics["ap50"] == float(row["ap50"])
    assert [point.step for point in client.get_metric_history(row["run_id"], "curve/ap50")] == [
        0,
        1,
        2,
        3,
    ]
    winner = rows(copied, trial=str(summary(copied)["best"]["trial"]))[0]["run_id"]
    assert str(copied).replace(" ", "%20") in client.get_run(winner).info.artifact_uri
    assert {"best", "report.html", "curve.json"} <= {
        file.path for file in client.list_artifacts(winner)
    }


def test_ui_serves_the_runs_on_loopback(copied):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
        assert "--port" in command("ui", copied, "--port", port, status=2).stderr
    with services.running(
        [*COMMAND, "ui", copied, "--port", str(port)], stdout=subprocess.PIPE
    ) as ui:
        assert f":{port}/".encode() in ui.stdout.readline()
        answer = services.ask(port, f"/api/2.0/mlflow/runs/get?run_id={rows(copied)[0]['run_id']}")
        assert answer["run"]["info"]["run_name"] == "all-samples #0"
        family = psutil.Process(ui.pid).children(recursive=True)
        ui.terminate()
        assert ui.wait(30) == 0
        assert survivors(family, time.time()) == []


def test_the_report_is_self_contained_and_names_stay_text(copied):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)
            links.extend(value for key, value in attributes if key in ("src", "href"))

        def handle_data(self, data):
            texts.append(data)

    tags, links, texts = [], [], []
    (copied / "report.html").unlink()
    command("report", copied)
    Page().feed((copied / "report.html").read_text())
    assert "script" not in tags
    assert {NASTY, summary(copied)["verdict"], "Pareto front", "Labels to check"} <= set(texts)
    assert len(links) > 20
    assert all(link.startswith("data:image/") for link in links)
    assert rows(copied, label=f"'{NASTY}")
    assert rows(copied / "table.csv", label=f"'{NASTY}")
    assert r"\$a\_b\$ \& 5\% {[}red{]}\textbar{} & 2 &" in (copied / "table.tex").read_text()
    assert r"\<script\>" in (copied / "table.md").read_text()
    table = {row["label"].lstrip("'"): row for row in rows(copied / "table.csv")}
    for each in summary(copied)["comparisons"]:
        row, metric = table[each["label"]], each["metric"]
        assert float(row[f"{metric}_low"]) == pytest.approx(each["low"])
        cell = "{difference:+.3f} ({low:+.3f} to {high:+.3f}), {verdict}".format(**each)
        assert cell in (copied / "table.md").read_text()


def test_a_finished_search_runs_nothing_again(searched, copied):
    before = (copied / "trials.csv").read_text()
    assert "Running" not in command(searched[0], "--output", copied).stdout
    assert (copied / "trials.csv").read_text() == before


@pytest.mark.parametrize(
    ("change", "named"),
    [("training.lr=0.002", ": training.lr"), ("data.synthetic.seed=1", "train footage or labels")],
)
def test_a_change_that_spoils_the_comparison_is_refused(searched, copied, change, named, cli):
    before = (copied / "search.json").read_text()
    assert named in cli(searched[0], "--output", copied, "--set", change, status=2).err
    assert (copied / "search.json").read_text() == before


def test_fdr_is_compared_at_equal_recall_with_thresholds_from_the_selection_clips(output):
    folder, differences = SearchFolder(output), []
    for seed in (1, 2):
        runs = {t.label: t for t in folder.trials() if t.seed == seed}
        pair = [runs["spl-bc"], runs["all-samples"]]
        selection, test = (
            [folder.matches(t, role)[0].records for t in pair] for role in ("selection", "test")
        )
        true_scores = [records["score"][records["found_grade"] >= 0] for records in selection]
        cuts = [fbod.load_model(output / trial.name).threshold for trial in pair]
        found = min((scores > cut).sum() for scores, cut in zip(true_scores, cuts, strict=True))
        kept = [
            r[r["score"] >= scores[found - 1]] for r, scores in zip(test, true_scores, strict=True)
        ]
        differences.append(np.subtract(*[(records["found_grade"] < 0).mean() for records in kept]))
    (got,) = (
        c for c in summary(output)["comparisons"] if (c["label"], c["metric"]) == ("spl-bc", "fdr")
    )
    assert got["difference"] == pytest.approx(np.mean(differences))


@pytest.mark.parametrize(("name", "prior"), [("spl-bc", "easy"), ("cpl-bc", "all")])
def test_python_trains_the_same_weights_and_threshold(output, tiny_dataset, name, prior):
    row = rows(output, label=name, stage="confirm")[0]
    parameters = {key: float(row[key]) for key in ("xi0", "e1", "m", "floor")}
    threads = torch.get_num_threads()
    torch.set_num_threads(QUICK["resources"]["cpus"])
    try:
        strategy, seed = make_strategy(name, **parameters), int(row["seed"])
        ours = fbod.train(
            tiny_dataset, strategy=strategy, prior=prior, seed=seed, **QUICK["training"]
        )
    finally:
        torch.set_num_threads(threads)
    searched = fbod.load_model(output / "trials" / row["trial"])
    torch.testing.assert_close(ours.peers, searched.peers, rtol=0, atol=0)
    folder = SearchFolder(output)
    (trial,) = (each for each in folder.trials() if each.number == int(row["trial"]))
    alone = folder.matches(trial, "selection")[searched.detecting_peer]
    searched = finished(searched, TrainingData(tiny_dataset, searched.size), alone, "ap50")
    assert (ours.threshold, ours.detecting_peer) == (searched.threshold, searched.detecting_peer)

"""One real search under a label budget."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
import torch
from mlflow import MlflowClient

from search.store.folder import SearchFolder
from search.tracking.database import database_uri
from strategies import Pool
from tests.searching import command, rows, summary, write_experiment
from tests.strategies.test_picks import PPAL

pytestmark = pytest.mark.slow
ENTRIES = [
    {"name": "all-samples", "label": "random"},
    {"name": "mi-aod", "discrepancy": ["l1", "focal"], "alpha": 0.5},
    {"name": "mi-aod", "label": "mi-aod at random", "pick": "random"},
    {"name": "cpl-bc", "xi0": 0.1, "pick": "peers"},
    {"name": "all-samples", "label": "ppal", "pick": "ppal"},
]
BUDGET = {"initial": 0.25, "step": 0.125, "cycles": 2}
LABELS = [16, 24, 32]


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("budget")
    file = write_experiment(
        folder,
        strategies=ENTRIES,
        labelling=BUDGET,
        plugins=[str(PPAL)],
        training={"prior_epochs": 2, "epochs": 5, "batch_size": 8, "lr": 0.03},
        search={"seeds": 2},
    )
    assert "labels saved over random" in command(file, "--output", folder / "out").stdout
    return folder / "out"


def pools(output, row):
    paths = sorted((output / "trials" / row["trial"]).glob("pool-*.arrow"))
    return [pa.ipc.open_file(path).read_all().to_pandas() for path in paths]


def picked(output, row):
    return [set(pool.window[pool.picked]) for pool in pools(output, row)]


def curve(output, row, role="selection"):
    return SearchFolder(output).result(f"trials/{row['trial']}").by_cycle(role, "ap50")


def test_entries_of_one_seed_share_their_first_labels_and_then_part_ways(output):
    by_seed = [[picked(output, row) for row in rows(output, seed=seed)] for seed in "012"]
    for own in by_seed:
        assert all(picks[0] == own[0][0] for picks in own)
        assert all([len(set().union(*p[:n])) for n in (1, 2, 3)] == LABELS for p in own)
    assert by_seed[0][0][0] != by_seed[1][0][0]
    later = {row["label"]: picked(output, row)[1] for row in rows(output, seed="1")}
    assert later["random"] == later["mi-aod at random"]
    assert len(set(map(frozenset, later.values()))) == 4


def test_the_most_uncertain_frames_that_keep_the_gap_are_picked(output):
    first, second, _ = pools(output, rows(output, label="mi-aod")[0])
    moments = torch.tensor(np.column_stack([first["clip"].cat.codes, first.frame / 25]))
    known, others = np.flatnonzero(first.picked), np.flatnonzero(~first.picked)
    pool = Pool(
        torch.tensor(second.uncertainty.to_numpy()[others]), moments[others], moments[known], 8
    )
    pool.fill(pool.uncertainty)
    assert set(others[pool.taken]) == set(second.window[second.picked])


def test_both_discrepancies_are_recorded(output):
    pairs = {
        (r["discrepancy"], r["pick_discrepancy"], r["alpha"]) for r in rows(output, label="mi-aod")
    }
    assert pairs == {("l1", "l2", ""), ("focal", "focal", "0.5")}


def test_trials_are_ranked_by_the_area_under_their_curve(output):
    for row in rows(output):
        first, middle, last = curve(output, row)
        assert float(row["area_ap50"]) == pytest.approx((first + 2 * middle + last) / 4)
        assert float(row["ap50"]) == last
    areas = {}
    for row in rows(output, stage="confirm"):
        areas.setdefault(row["label"], []).append(float(row["area_ap50"]))
    assert summary(output)["ranking"][0]["label"] == max(areas, key=lambda label: sum(areas[label]))
    best = max(rows(output, label="mi-aod", stage="search"), key=lambda r: float(r["area_ap50"]))
    assert rows(output, label="mi-aod", stage="confirm")[0]["discrepancy"] == best["discrepancy"]


def test_the_summary_and_report_give_curves_savings_and_verdicts(output):
    def confirmed(label):
        return rows(output, label=label, stage="confirm")

    found = summary(output)
    curves = {each["label"]: each for each in found["labelling"]["entries"]}
    expected = np.mean([curve(output, row, "test") for row in confirmed("ppal")], axis=0)
    assert (curves["ppal"]["labels"], curves["ppal"]["mean"]) == (LABELS, pytest.approx(expected))
    assert abs(curves["ppal"]["labels_saved"]) <= 16
    assert (found["labelling"]["random"], curves["random"]["labels_saved"]) == ("random", None)
    (area,) = (
        c for c in found["comparisons"] if (c["label"], c["metric"]) == ("ppal", "area_ap50")
    )
    own, base = (
        [float(r["test_area_ap50"]) for r in confirmed(name)] for name in ("ppal", "random")
    )
    assert area["difference"] == pytest.approx(np.mean(own) - np.mean(base))
    assert "Labels saved over random" in (output / "report.html").read_text()


def test_a_paced_entry_scores_only_the_labelled_boxes(output):
    row = rows(output, label="cpl-bc")[0]
    tables = sorted((output / "confidences" / row["trial"]).glob("*.arrow"))
    assert len(tables) == 3 * (5 - 2)
    first, table = pools(output, row)[0], pa.ipc.open_file(tables[0]).read_all().to_pandas()
    labelled = first[first.picked]
    assert {*zip(table["clip"], table.frame, strict=True)} == {
        *zip(labelled["clip"], labelled.frame, strict=True)
    }
    assert not list(output.glob("trials/*/cycle-*"))


def test_mlflow_has_the_curve_by_labels(output):
    client, row = MlflowClient(database_uri(SearchFolder(output))), rows(output)[0]
    history = client.get_metric_history(row["run_id"], "by_labels/ap50")
    assert [(m.step, m.value) for m in history] == list(
        zip(LABELS, curve(output, row), strict=True)
    )


def test_select_goes_on_where_the_winner_stopped(output, tiny_folder, cli, tmp_path):
    pool = shutil.copytree(tiny_folder / "videos", tmp_path / "pool")
    printed = cli("select", output / "best", pool, "--count", 3, "--output", "next.csv", status=2)
    assert "near-duplicates" in printed.err  # these clips last a third of a second
    assert f"Left out {32 + 24 + 32} frames that have labels" in printed.err


def test_a_model_with_twin_heads_is_judged_by_them(output, tiny_folder, cli):
    trial = rows(output, label="mi-aod", stage="confirm")[0]["trial"]
    result = json.loads(cli("blur", output / "trials" / trial, tiny_folder, "--json").out)
    assert "twin heads" in result["measure"]


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"strategies": ["mi-aod"]}, "needs a section such as `labelling"),
        ({"strategies": [{"name": "spl-bc", "pick": "entropy"}]}, "needs a `labelling` section"),
        ({"labelling": BUDGET, "strategies": [{"name": "spl-bc", "pick": "peers"}]}, "two peers"),
        ({"labelling": BUDGET, "strategies": [{"name": "cpl-bc", "pick": "discrepancy"}]}, "twin"),
        ({"labelling": {"initial": 0.5, "step": 0.3}}, "more than all frames"),
        ({"labelling": {"step": 0.001, "cycles": 99}}, "there are 64"),
    ],
)
def test_what_cannot_work_is_refused_before_training(cli, tmp_path, sections, cause):
    assert cause in cli(write_experiment(tmp_path, **sections), status=2).err
    assert not (tmp_path / "runs").exists()

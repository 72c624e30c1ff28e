"""Searches that must agree with each other: repeated, interrupted, or with other test labels."""

import ipaddress
import random
import shutil
import time

import numpy as np
import psutil
import pytest

from benchmarks import faults
from fbod.synthetic.dataset import write_voc
from tests.conftest import TINY
from tests.searching import (
    QUICK,
    command,
    confidences,
    rows,
    summary,
    write_experiment,
)

pytestmark = pytest.mark.slow
# At the lower rate a trial learns nothing, so that pruning does not hang on how training rounds.
PACED = {"name": "cpl-bc", "xi0": {"low": 0.1, "high": 0.9}, "training": {"lr": [0.01, 1e-6]}}
SEARCH = {
    "strategies": ["easy-samples", PACED],
    "training": QUICK["training"] | {"prior_epochs": 6},
    "search": {"trials": 8, "seeds": 1, "prune": True},
    "resources": {"gpus": 0},
}
LABELS = ("easy-samples", "cpl-bc")
# On one core one trial runs at a time, which TPE and pruning need to choose alike.
CORE = psutil.Process().cpu_affinity()[-1]


@pytest.fixture(scope="module")
def ungraded(tiny_folder, tmp_path_factory):
    folder = shutil.copytree(tiny_folder, tmp_path_factory.mktemp("ungraded") / "data")
    for path in folder.glob("labels/*/*.xml"):
        path.write_text(path.read_text().replace("difficult>", "unused>"))
    return folder


@pytest.fixture(scope="module")
def undisturbed(ungraded):
    file = write_experiment(ungraded.parent, data={"path": str(ungraded)}, **SEARCH)
    done = command(file, "--output", ungraded.parent / "output", core=CORE)
    return file, ungraded.parent / "output", done


def choices(output):
    ignored = ("test_", "seconds", "run_id")
    return [
        {key: value for key, value in row.items() if not key.startswith(ignored)}
        for row in rows(output)
    ]


def test_labels_without_grades_are_graded_by_confidence_and_the_user_is_told(undisturbed):
    _, output, done = undisturbed
    assert "the 70% that it is most confident of count as easy" in done.stdout
    table = confidences(output, rows(output, label="easy-samples")[0])
    easy, confidence = table["weight"][0, 0] == 1, table["confidence"][0, 0]
    assert easy.mean() == pytest.approx(0.7, abs=0.01)
    assert confidence[easy].min() >= confidence[~easy].max()


def test_pruned_trials_stop_early_and_never_win(undisturbed):
    output = undisturbed[1]
    pruned = rows(output, status="pruned")
    all_fail_alike = [r for r in rows(output, label="cpl-bc")[2:] if r["training.lr"] == "1e-06"]
    assert {row["status"] for row in all_fail_alike} == {"pruned"}
    assert {len(confidences(output, row)["epoch"]) for row in pruned} == {2}
    assert rows(output, label="cpl-bc", stage="confirm")[0]["xi0"] not in {
        row["xi0"] for row in pruned
    }


def test_other_test_labels_change_no_choice(undisturbed, ungraded, tmp_path):
    file, output, _ = undisturbed
    data = shutil.copytree(ungraded, tmp_path / "data")
    for path in data.glob("labels/test/*.xml"):
        write_voc(path, TINY["size"], np.array([[2, 2, 90, 60]] * 5), np.full(5, 3))
    command(file, "--output", tmp_path / "output", "--set", f"data.path={data}", core=CORE)
    assert choices(tmp_path / "output") == choices(output)
    original, changed = summary(output)["best"], summary(tmp_path / "output")["best"]
    for key in ("test", "fdr_at_threshold", "recall_at_threshold"):
        assert original.pop(key) != changed.pop(key)
    assert original == changed
    for path in (output / "best").glob("*.safetensors"):
        assert (tmp_path / "output/best" / path.name).read_bytes()[-9999:] == path.read_bytes()[
            -9999:
        ]


def test_only_weights_that_can_still_matter_are_kept(undisturbed):
    output = undisturbed[1]
    complete = [rows(output, label=label, stage="search", status="complete") for label in LABELS]
    leaders = [max(own, key=lambda row: float(row["ap50"])) for own in complete]
    assert len(complete[1]) > 1
    kept = {path.parent.name for path in output.glob("trials/*/peer-0.safetensors")}
    assert kept == {row["trial"] for row in leaders + rows(output, stage="confirm")}


def test_a_search_killed_again_and_again_stays_on_loopback_and_ends_as_an_undisturbed_one(
    undisturbed, tmp_path
):
    file, output, _ = undisturbed
    search = faults.Search(file, tmp_path, CORE)
    driver = search.start()
    search.wait_for("out/confidences/1", driver)
    sockets = [
        each for p in [driver, *driver.children(recursive=True)] for each in p.net_connections()
    ]
    family, killed = driver.children(recursive=True), time.time()
    driver.kill()
    assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 3
    for end in (end for each in sockets for end in (each.laddr, each.raddr) if end):
        assert ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback
    driver.wait()

    rng = random.Random(0)
    assert search.kill("out/confidences/6", rng.random() / 2, "Ctrl-C")
    assert search.kill(faults.STAGES["report"], rng.random() / 4, "SIGTERM") is not None
    search.finish()
    faults.check_alike(tmp_path / "out", output)
    assert faults.survivors(family, killed) == []

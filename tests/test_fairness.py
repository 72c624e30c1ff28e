"""Searches that must agree with each other: repeated, interrupted, or with other test labels."""

import ipaddress
import shutil
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest
from mlflow import MlflowClient

from fbod.data.synthetic import write_voc
from tests.conftest import TINY
from tests.searching import (
    COMMAND,
    QUICK,
    command,
    confidences,
    metrics,
    rows,
    summary,
    write_experiment,
)

SEARCH = {
    "strategies": ["easy-samples", {"name": "cpl-bc", "xi0": {"low": 0.1, "high": 0.9}}],
    "training": QUICK["training"] | {"prior_epochs": 6},
    "search": {"trials": 8, "seeds": 1, "prune": True},
    # One trial at a time, since TPE and pruning go by the trials that have finished.
    "resources": {"gpus": 0, "cpus": len(psutil.Process().cpu_affinity())},
}


@pytest.fixture(scope="module")
def ungraded(tiny_folder, tmp_path_factory):
    folder = shutil.copytree(tiny_folder, tmp_path_factory.mktemp("ungraded") / "data")
    for path in folder.glob("labels/*/*.xml"):
        path.write_text(path.read_text().replace("difficult>", "unused>"))
    return folder


@pytest.fixture(scope="module")
def undisturbed(ungraded):
    file = write_experiment(ungraded.parent, data={"path": str(ungraded)}, **SEARCH)
    done = command(file, "--output", ungraded.parent / "output")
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
    assert pruned
    assert {len(confidences(output, row)["epoch"]) for row in pruned} == {2}
    assert rows(output, label="cpl-bc", stage="confirm")[0]["xi0"] not in {
        row["xi0"] for row in pruned
    }


def test_other_test_labels_change_no_choice(undisturbed, ungraded, tmp_path):
    file, output, _ = undisturbed
    data = shutil.copytree(ungraded, tmp_path / "data")
    for path in data.glob("labels/test/*.xml"):
        write_voc(path, TINY["size"], np.array([[2, 2, 90, 60]] * 5), np.full(5, 3))
    command(file, "--output", tmp_path / "output", "--set", f"data.path={data}")
    assert choices(tmp_path / "output") == choices(output)
    original, changed = summary(output)["best"], summary(tmp_path / "output")["best"]
    assert original.pop("test") != changed.pop("test")
    assert original == changed
    for path in (output / "best").glob("*.safetensors"):
        assert (tmp_path / "output/best" / path.name).read_bytes()[-9999:] == path.read_bytes()[
            -9999:
        ]


def test_an_interrupted_search_stays_on_loopback_and_ends_as_an_undisturbed_one(
    undisturbed, tmp_path
):
    file, output, _ = undisturbed
    for trial, interruption in ((2, signal.SIGINT), (6, signal.SIGKILL)):
        driver = subprocess.Popen(
            [*COMMAND, file, "--output", tmp_path],
            stderr=subprocess.PIPE,
            text=True,
            # A shell starts background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while not (tmp_path / f"confidences/{trial}/epoch-0001.arrow").exists():
            assert driver.poll() is None
            time.sleep(0.01)
        family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
        ends = [
            end
            for member in family
            for c in member.net_connections()
            for end in (c.laddr, c.raddr)
            if end
        ]
        driver.send_signal(interruption)
        assert ends
        assert all(ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)
        assert driver.wait(60) != 0
        if interruption == signal.SIGINT:
            assert "Traceback" not in driver.stderr.read()

    command(file, "--output", tmp_path)
    assert choices(tmp_path) == choices(output)
    assert [metrics(row, "test_") for row in rows(tmp_path)] == [
        metrics(row, "test_") for row in rows(output)
    ]
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("quick").experiment_id])
    assert sorted((run.info.run_id, run.info.status) for run in runs) == sorted(
        (row["run_id"], "FINISHED") for row in rows(tmp_path)
    )
    for survivor in psutil.wait_procs(family, timeout=0)[1]:  # Ray's agents linger for a minute
        survivor.kill()

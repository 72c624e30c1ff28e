"""Searches that meet a full disk, a server that is down, or trials that cannot succeed."""

import os
import subprocess

import pytest
from mlflow import MlflowClient

from fbod.errors import without_credentials
from tests import services
from tests.searching import QUICK, command, rows, write_experiment

pytestmark = pytest.mark.slow
BROKEN = """
from strategies import Strategy, register

@register("broken")
def broken(size: float = 0.5):
    return Strategy(lambda scores, _: scores.confidence * (1 // (len(scores) <= 64)))
"""
SHORT = QUICK["training"] | {"prior_epochs": 2, "epochs": 2}


def test_if_every_trial_fails_alike_the_search_stops_early_and_shows_why(tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    entry = {"name": "broken", "size": {"low": 0, "high": 1}}
    file = write_experiment(tmp_path, plugins=["broken.py"], strategies=[entry], training=SHORT)
    printed = command(file, "--output", tmp_path / "out", status=1).stdout
    assert "stopped early" in printed
    assert "ZeroDivisionError" in printed.splitlines()[-1]
    assert "broken.py:6" in printed.splitlines()[-1]
    failed = rows(tmp_path / "out", status="failed")
    assert 3 <= len(failed) <= 5
    run = MlflowClient(f"sqlite:///{tmp_path}/out/mlflow.db").get_run(failed[0]["run_id"])
    assert (run.info.status, run.data.tags["error"]) == ("FAILED", failed[0]["error"])


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", disk]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted here")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_and_a_tracking_server_that_is_down_lose_nothing(small_disk, tmp_path):
    entries = ["all-samples", {"name": "spl-bc", "xi0": [0.1, 0.3, 0.5, 0.7]}, "cpl-bc"]
    file = write_experiment(tmp_path, strategies=entries, training=SHORT, search={"seeds": 1})
    output = small_disk / "out"
    down = f"tracking.uri=http://me:hunter2@127.0.0.1:{services.free_port()}"
    stopped = command(file, "--output", output, "--set", down, status=2)
    assert "No space left on device" in stopped.stderr
    assert "Traceback" not in stopped.stderr
    finished = {path: path.read_bytes() for path in output.glob("*/*/result.json")}
    assert len(finished) >= 2

    subprocess.run(["mount", "-o", "remount,size=99m", small_disk], check=True)
    printed = command(file, "--output", output, "--set", down).stdout
    assert "MLflow could not be brought up to date" in printed
    assert "hunter2" not in printed
    assert all(path.read_bytes() == content for path, content in finished.items())
    assert {row["status"] for row in rows(output)} == {"complete"}

    command(file, "--output", output)
    client = MlflowClient(f"sqlite:///{output}/mlflow.db")
    assert {client.get_run(row["run_id"]).info.status for row in rows(output)} == {"FINISHED"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("resources.gpus=2", "at most 1"),
        ("resources.cpus=9999", "no machine has"),
        ("search.storage=nosuch://me:hunter2@host/db", "database URL"),
        ("tracking.uri=[http://me:hunter2@host]", "tracking.uri"),
    ],
)
def test_what_cannot_be_had_is_an_error_that_shows_no_password(cli, tmp_path, change, cause):
    printed = cli(write_experiment(tmp_path), "--set", change, status=2)
    assert cause in printed.err
    assert "hunter2" not in printed.err


def test_credentials_are_blanked_wherever_a_uri_has_them():
    text = "at rtsp://me:p@ss/w@cam/1?x=1&Token=abc and mysql://h/db?password=abc."
    assert (
        without_credentials(text)
        == "at rtsp://***@cam/1?x=1&Token=*** and mysql://h/db?password=***"
    )

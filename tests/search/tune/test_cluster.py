"""A search on a real two-node Ray cluster, with an MLflow server and PostgreSQL."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import optuna
import psutil
import pytest
from mlflow import MlflowClient

from tests import services
from tests.searching import COMMAND, fresh_command, rows, write_experiment

pytestmark = pytest.mark.slow
PASSWORD = "hunter2-s3cret"
# It notes each epoch's node, and holds the doomed node's trial in its second epoch.
PLUGIN = """
import os, time
from pathlib import Path
from strategies import Strategy, register

@register("watched")
def watched(log: str, floor: float = 0.1) -> Strategy:
    def minimizer(scores, progress):
        node = Path(os.environ["FBOD_SEARCH_CACHE"]).name
        if len(scores) > 64:
            with open(log, "a") as file:
                print(node, floor, progress, file=file)
            while node == "doomed" and progress > 0:
                time.sleep(0.1)
            while "doomed" not in Path(log).read_text() and progress > 0:
                time.sleep(0.1)
        return scores.confidence.clamp(min=floor)
    return Strategy(minimizer, lambda progress: progress)
"""
CHECK = """
import sys
from pathlib import Path
from search.store.folder import SearchFolder
from search.tune.session import joined_cluster
from search.worker.resources import TrialResources

with joined_cluster(sys.argv[1]):
    from search.tune.cluster import check_nodes
    check_nodes(TrialResources(1, 0, 1), SearchFolder(Path(sys.argv[2])), [Path(sys.argv[3])])
"""


def test_a_search_with_a_plug_in_finishes_though_a_node_is_killed(tmp_path):
    (tmp_path / "watched.py").write_text(PLUGIN)
    (log := tmp_path / "epochs.txt").touch()
    caches, output, port = (
        [tmp_path / "head", tmp_path / "doomed"],
        tmp_path / "out",
        services.free_port(),
    )
    with (
        services.mlflow_server(tmp_path, port) as server,
        services.postgresql(PASSWORD) as database,
        services.ray_cluster(caches) as (address, raylets, environment),
    ):
        file = write_experiment(
            tmp_path,
            plugins=["watched.py"],
            strategies=[{"name": "watched", "log": str(log), "floor": {"low": 0.1, "high": 0.9}}],
            search={"trials": 4, "seeds": 1, "storage": database},
            resources={"cpus": 1},
        )
        uri = f"tracking.uri=http://birds:{PASSWORD}@127.0.0.1:{port}"
        arguments = [file, "--output", output, "--address", address, "--set", uri]
        services.wait_for(port, server)
        with subprocess.Popen(
            [*COMMAND, *arguments],
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as driver:
            deadline = time.time() + 300
            while log.read_text().count("doomed") < 2:
                if driver.poll() is not None or time.time() > deadline:
                    driver.kill()
                    pytest.fail(driver.stdout.read())
                time.sleep(0.1)
            node = psutil.Process(raylets[1])
            for process in [*node.children(recursive=True), node]:
                os.kill(process.pid, signal.SIGKILL)
            try:
                printed = driver.communicate(timeout=240)[0]
            finally:
                driver.kill()
        assert driver.returncode == 0, printed
        assert "2 at a time" in printed

        found = rows(output)
        assert [row["status"] for row in found] == ["complete"] * 5
        epochs = [line.split() for line in log.read_text().splitlines()]
        floor = next(floor for node, floor, _ in epochs if node == "doomed")
        moved = [(node, float(progress)) for node, own, progress in epochs if own == floor]
        assert moved[:5] == [
            ("doomed", 0),
            ("doomed", 0.25),
            *(("head", p) for p in (0.25, 0.5, 0.75)),
        ]
        assert all(any(cache.glob("frames/*.rgb")) for cache in caches)

        client = MlflowClient(f"http://127.0.0.1:{port}")
        runs = client.search_runs([client.get_experiment_by_name("quick").experiment_id])
        assert sorted((run.info.run_id, run.info.status) for run in runs) == sorted(
            (row["run_id"], "FINISHED") for row in found
        )
        (study,) = optuna.get_all_study_names(database)
        trials = optuna.load_study(study_name=study, storage=database).trials
        assert sorted((t.user_attrs["trial"], t.params["floor"], t.value) for t in trials) == [
            (int(row["trial"]), float(row["floor"]), float(row["ap50"])) for row in found[:4]
        ]

        written = [*output.rglob("*"), *tmp_path.glob("artifacts/**/*"), tmp_path / "server.db"]
        written += Path(environment["RAY_TMPDIR"]).glob("ray/session_2*/logs/*")
        assert PASSWORD not in printed
        assert not [p for p in written if p.is_file() and PASSWORD.encode() in p.read_bytes()]

        more = ["--set", "resources={gpus: 1}"]
        assert "no GPU" in fresh_command(*arguments, *more, status=2, env=environment).stderr
        asked = [sys.executable, "-c", CHECK, address, output, tmp_path / "unmounted.mp4"]
        answer = subprocess.run(asked, env=environment, capture_output=True, text=True).stderr
        assert re.search(r"unmounted\.mp4: the node .* cannot see it", answer)


def test_an_address_where_nothing_answers_is_refused_at_once(cli, tmp_path):
    address = f"127.0.0.1:{services.free_port()}"
    assert "nothing answers" in cli(write_experiment(tmp_path), "--address", address, status=2).err

"""Real servers on loopback, for the tests: PostgreSQL, MLflow, and a Ray cluster of two nodes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

CLUSTER = """
import json, sys
import ray._private.node, ray.cluster_utils

ray._private.node.Node.start_api_server = lambda self, **_: None
cluster = ray.cluster_utils.Cluster()
options = dict(num_cpus=1, include_dashboard=False, resources={"TPU": 0}, object_store_memory=2**27)
try:
    nodes = [
        cluster.add_node(env_vars={"FBOD_SEARCH_CACHE": cache}, **options) for cache in sys.argv[1:]
    ]
    raylets = [node.all_processes["raylet"][0].process.pid for node in nodes]
    print(json.dumps([cluster.address, raylets]), flush=True)
    sys.stdin.read()
finally:
    cluster.shutdown()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(port, server):
    for _ in range(600):
        assert server.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise TimeoutError(port)


def ask(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}{path}") as answer:
        return json.load(answer)


@contextmanager
def running(command, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, start_new_session=True, **quiet | options) as server:
        try:
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                server.wait(15)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


@contextmanager
def postgresql(password):
    """Yield the URL of a new server."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        pytest.skip("PostgreSQL is not installed")
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        Path(home, "password").write_text(password)
        if user:
            shutil.chown(home, user)
        account = ["--username=birds", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        subprocess.run(
            [programs / "initdb", *account, "data"],
            check=True,
            capture_output=True,
            user=user,
            cwd=home,
        )
        command = [
            programs / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-k",
            "",
        ]
        with running(command, user=user, cwd=home) as server:
            wait_for(port, server)
            yield f"postgresql+psycopg2://birds:{password}@127.0.0.1:{port}/postgres"


@contextmanager
def mlflow_server(folder, port):
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    stores = ["--backend-store-uri=sqlite:///server.db", "--artifacts-destination=artifacts"]
    # With no PATH it cannot find `docker`, which it would call.
    with running(
        [*command, *stores, "--workers=1"], cwd=folder, env=os.environ | {"PATH": ""}
    ) as server:
        yield server


@contextmanager
def ray_cluster(caches):
    """Yield its address, each node's raylet's process id, and the environment to join it with."""
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        shared = {
            "RAY_TMPDIR": scratch,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
        }
        loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_health_check_period_ms": "500"}
        with running(
            [sys.executable, "-c", CLUSTER, *map(str, caches)],
            env=os.environ | shared | loopback,
            cwd=scratch,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as cluster:
            yield *json.loads(cluster.stdout.readline()), os.environ | shared

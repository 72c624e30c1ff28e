"""`fbod-search ui`: MLflow's own server, on loopback, for one search."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil
from rich.console import Console

from fbod.storage.cache import cache_folder
from search.results.files import write_trials
from search.results.search_results import SearchResults
from search.store.folder import SearchFolder
from search.store.jobs import TrialJob
from search.store.manifest import Manifest
from search.tracking.database import ARTIFACTS, database_uri, is_current, repair_database
from strategies.errors import InputError

HOST = "127.0.0.1"
# The first experiment holds the trials. The winner comes first.
RUNS_PAGE = (
    "#/experiments/1/runs?workflowType=machine_learning"
    "&orderByKey=tags.%60winner%60&orderByAsc=false"
)


def serve(path: Path, port: int, console: Console) -> None:
    folder = SearchFolder.existing(path)
    folder.check_usable()
    manifest = Manifest.read(folder)
    if not folder.database.exists():
        raise InputError(
            f"{path}: has no mlflow.db. If it set tracking.uri, its runs are there. If not, "
            "running the search again makes it anew."
        )
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used ({error.strerror}). Try another --port."
        ) from error
    if not is_current(folder):
        with folder.claimed(), console.status("Mending MLflow's database"):
            _mend(SearchResults(folder, manifest))
    options = {
        "--backend-store-uri": database_uri(folder),
        "--artifacts-destination": str(folder.path / ARTIFACTS),
        "--host": HOST,
        "--port": str(port),
        "--workers": "1",
        "--uvicorn-opts": "--log-level warning",
    }
    log = cache_folder() / f"mlflow-ui-{port}.log"
    command = [sys.executable, "-m", "mlflow", "server", *(f"{k}={v}" for k, v in options.items())]
    with suppress(KeyboardInterrupt), _running(command, folder.path, log) as server:
        with console.status("Starting MLflow"):
            while server.poll() is None and not _answers(port):
                time.sleep(0.2)
        if server.poll() is None:
            console.print(f"MLflow is at http://{HOST}:{port}/{RUNS_PAGE}")
            console.print(f"Ctrl-C stops it. Its messages go to {log}.")
        server.wait()
        last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise InputError(
            f"MLflow's server has stopped: {last_words} All its messages are in {log}."
        )


def _mend(results: SearchResults) -> None:
    """The priors' runs and the winner's files follow when the search is next run."""
    repair_database(results.folder)
    if not results.folder.database.exists():
        from search.tracking.mlflow_runs import Tracker  # seconds to import

        tracker = Tracker(results.folder, results.manifest, None)
        for trial, result in results.finished:
            tracker.sync(TrialJob(trial), result)
        write_trials(results)


@contextmanager
def _running(command: list[str], folder: Path, log: Path) -> Iterator[subprocess.Popen]:
    # The server imports from its working directory, and calls `docker` if it is on the PATH.
    with log.open("w") as file:
        environment = os.environ | {"PATH": ""}
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=file, stderr=file)
    try:
        yield server
    finally:
        if server.poll() is None:
            for process in (*psutil.Process(server.pid).children(recursive=True), server):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            server.wait()


def _answers(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port, timeout=5)) as link:
        link.request("GET", "/health")
        return link.getresponse().status == 200
    return False

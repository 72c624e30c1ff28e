"""`fbod-search ui`: MLflow's own server, on loopback, for one search."""

import os
import socket
import sys
from pathlib import Path

from rich.console import Console

from fbod.data.cache import cache_folder
from fbod.errors import InputError
from fbod.storage import read_json
from search.execution.database import ARTIFACTS, database_uri
from search.folder import SearchFolder

HOST = "127.0.0.1"
RUNS_PAGE = "#/experiments/1/runs?workflowType=machine_learning"  # the first holds the trials


def serve(path: Path, port: int, console: Console) -> None:
    folder = SearchFolder.existing(path)
    folder.check_usable()
    read_json(folder.manifest)  # refuses a newer format
    if not folder.database.exists():
        raise InputError(f"{path}: has no mlflow.db. If it set tracking.uri, its runs are there.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used ({error.strerror}). Try another --port."
        ) from error
    options = {
        "--backend-store-uri": database_uri(folder),
        "--artifacts-destination": str(folder.path / ARTIFACTS),
        "--host": HOST,
        "--port": str(port),
        "--workers": "1",
        "--uvicorn-opts": "--log-level warning",
    }
    log = cache_folder() / "mlflow-ui.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    console.print(f"MLflow is starting at http://{HOST}:{port}/{RUNS_PAGE}")
    console.print(f"Ctrl-C stops it. Its messages go to {log}.")
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    # The server imports from its working directory, and calls `docker` if it is on the PATH.
    os.chdir(folder.path)
    environment = os.environ | {"PATH": ""}
    command = [sys.executable, "-m", "mlflow", "server", *(f"{k}={v}" for k, v in options.items())]
    os.execve(sys.executable, command, environment)

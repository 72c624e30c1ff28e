"""The search's own MLflow database: making it safely, and keeping it right after a move."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version

from fbod.data.cache import cache_folder
from fbod.storage import published
from search.folder import SearchFolder

ARTIFACTS = "artifacts"
CREATE = "import sys, mlflow; mlflow.MlflowClient('sqlite:///' + sys.argv[1]).search_experiments()"


def database_uri(folder: SearchFolder) -> str:
    if not folder.database.exists():
        # MLflow's migrations take seconds and leave a broken file if they are interrupted.
        blank = cache_folder() / f"mlflow-{version('mlflow-skinny')}.db"
        if not blank.exists():
            with published(blank) as draft:
                command = [sys.executable, "-c", CREATE, draft.name]
                subprocess.run(command, cwd=draft.parent, check=True, capture_output=True)
        with published(folder.database) as draft:
            shutil.copyfile(blank, draft)
    _point_artifacts_here(folder)
    return f"sqlite:///{folder.database}"


def _point_artifacts_here(folder: SearchFolder) -> None:
    """MLflow stores absolute locations, which in a moved folder lead nowhere."""
    root = [(folder.path / ARTIFACTS).as_uri()]
    with closing(sqlite3.connect(folder.database, timeout=30)) as database, database:
        database.execute("UPDATE experiments SET artifact_location = ?", root)
        database.execute(
            "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts'", root
        )

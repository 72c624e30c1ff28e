"""The search's own MLflow database: making it safely, and mending it after damage or a move."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

from fbod.storage.atomic import atomic_write
from fbod.storage.cache import cache_folder
from fbod.storage.outputs import keep_aside
from search.store.folder import SearchFolder

ARTIFACTS = "artifacts"
CREATE = "import sys, mlflow; mlflow.MlflowClient('sqlite:///' + sys.argv[1]).search_experiments()"
UPGRADE = "import sys, mlflow.db; mlflow.db.commands(['upgrade', 'sqlite:///' + sys.argv[1]])"


def database_uri(folder: SearchFolder) -> str:
    if not folder.database.exists():
        with atomic_write(folder.database) as draft:
            shutil.copyfile(_blank(), draft)
    _point_artifacts_here(folder)
    return f"sqlite:///{folder.database}"


def schema_of(path: Path) -> str | None:
    """Return MLflow's name for the database's layout, or None if it is missing or damaged."""
    if not path.is_file():
        return None
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database:
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
            schema = database.execute("SELECT version_num FROM alembic_version").fetchone()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"):
            return None
        raise OSError(f"{path}: cannot be opened ({error}).") from error
    return schema[0] if schema and verdict == "ok" else None


def is_current(folder: SearchFolder) -> bool:
    return schema_of(folder.database) == schema_of(_blank())


def repair_database(folder: SearchFolder) -> None:
    """Upgrade an older one. Move one that cannot be used aside, as it may hold the user's notes."""
    if not folder.database.exists() or is_current(folder):
        return
    with suppress(subprocess.CalledProcessError):
        if schema_of(folder.database):
            with atomic_write(folder.database) as draft:
                shutil.copyfile(folder.database, draft)
                _run(UPGRADE, draft)
    if not is_current(folder):
        keep_aside(folder.database, "cannot be read by MLflow and is made again")


def _blank() -> Path:
    """MLflow's migrations take seconds and leave a broken file if they are interrupted."""
    blank = cache_folder() / f"mlflow-{version('mlflow-skinny')}.db"
    if not schema_of(blank):
        with atomic_write(blank) as draft:
            _run(CREATE, draft)
    return blank


def _run(code: str, database: Path) -> None:
    command = [sys.executable, "-P", "-c", code, database.name]
    subprocess.run(command, cwd=database.parent, check=True, capture_output=True)


def _point_artifacts_here(folder: SearchFolder) -> None:
    """MLflow stores absolute locations, which in a moved folder lead nowhere."""
    root = [(folder.path / ARTIFACTS).as_uri()]
    with closing(sqlite3.connect(folder.database, timeout=30)) as database, database:
        database.execute("UPDATE experiments SET artifact_location = ?", root)
        database.execute(
            "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts'", root
        )

"""Running the real command, and reading what it leaves."""

import csv
import json
import multiprocessing
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pyarrow as pa

from search.__main__ import main
from tests.conftest import TINY

# As the installed script: -P keeps the working directory off the import path.
COMMAND = [sys.executable, "-P", "-m", "search"]
FORKS = multiprocessing.get_context("forkserver")
# Not Ray, which reads on import that it must stay on loopback.
FORKS.set_forkserver_preload(
    [
        "tests.searching",
        "search.commands.run",
        "search.report.page",
        "mlflow.store.tracking.sqlalchemy_store",
    ]
)
METRICS = ["ap50", "ap75", "ap", "fdr", "recall"]
QUICK = {
    "name": "quick",
    "data": {"synthetic": TINY},
    "training": {"prior_epochs": 12, "epochs": 4, "batch_size": 8},
    "resources": {"gpus": 0, "cpus": max(1, (os.cpu_count() or 1) // 2)},
}


def stored_search(version, folder):
    """Unpack a search of that format with its footage. Its last trial was killed after an epoch."""
    with tarfile.open(Path(__file__).parent / f"stored/format-{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "search"


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def write_experiment(folder, **sections):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "experiment.yaml").write_text(json.dumps(QUICK | sections, indent=1))
    return folder / "experiment.yaml"


def fresh_command(*arguments, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def command(*arguments, status=0, cwd=".", core=None):
    """As `fresh_command`, but forked from a process that has done the seconds of imports."""
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as errors:
        surroundings = dict(os.environ), Path(cwd).resolve(), core, [out.name, errors.name]
        process = FORKS.Process(target=_as_the_command, args=(arguments, *surroundings))
        process.start()
        process.join(600)
        process.kill()
        done = subprocess.CompletedProcess(arguments, process.exitcode, out.read(), errors.read())
    assert done.returncode == status, done.stdout + done.stderr
    return done


def _as_the_command(arguments, environment, cwd, core, outputs):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    if core is not None:
        os.sched_setaffinity(0, [core])
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY), number)
    sys.argv[1:] = map(str, arguments)
    main()


def rows(path, **wanted):
    path = Path(path)
    with (path / "trials.csv" if path.is_dir() else path).open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def summary(output):
    return json.loads((output / "summary.json").read_text())


def metrics(row, prefix=""):
    return [row[prefix + name] for name in METRICS]


def confidences(output, row):
    """Return a trial's tables as a column name to (epochs, peers, boxes) mapping."""
    paths = sorted((output / "confidences" / row["trial"]).glob("*.arrow"))
    table = pa.concat_tables(pa.ipc.open_file(path).read_all() for path in paths)
    table = table.sort_by([(key, "ascending") for key in ("epoch", "peer", "box_id")])
    shape = len(paths), len(table["peer"].unique()), -1
    return {name: table[name].to_numpy().reshape(shape) for name in table.column_names}

"""One search, whose files are then damaged or added to. What can be made again is made again."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from mlflow import MlflowClient

import fbod
from fbod.storage.cache import cache_folder
from fbod.synthetic.dataset import Synthetic
from search.store.folder import SearchFolder
from search.tracking.database import database_uri
from tests.searching import QUICK, command, cut_short, metrics, rows, summary, write_experiment

pytestmark = pytest.mark.slow
DOWNGRADE = """
import sys, alembic.command
from mlflow.store.db.utils import _get_alembic_config
alembic.command.downgrade(_get_alembic_config("sqlite:///" + sys.argv[1]), "-1")
"""


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recovery")
    file = write_experiment(
        folder,
        strategies=["all-samples", {"name": "spl-bc", "xi0": [0.1, 0.4, 0.7]}],
        training=QUICK["training"] | {"prior_epochs": 8, "epochs": 2},
        search={"seeds": 1, "keep": "all"},
    )
    command(file, "--output", folder / "out")
    return file, folder / "out"


@pytest.fixture
def output(searched, tmp_path):
    return shutil.copytree(searched[1], tmp_path / "out")


def test_damaged_files_are_made_again_and_change_no_result(searched, output, tmp_path, monkeypatch):
    cache = shutil.copytree(cache_folder(), tmp_path / "cache")
    monkeypatch.setenv("FBOD_SEARCH_CACHE", str(cache))
    for name in ("trials/0/result.json", "trials/1/result.json"):  # as if killed in mid-trial
        (output / name).unlink()
    shutil.copy(output / "trials/0/peer-0.safetensors", output / "trials/0/checkpoint.safetensors")
    for pattern in (
        "trials/0/checkpoint.safetensors",
        "trials/2/result.json",
        "trials/3/curve.json",
        "trials/3/run.json",
        "trials/4/test-0.arrow",
        "priors/*/weights.safetensors",
        "best/peer-0.safetensors",
        "summary.json",
        "mlflow.db",
    ):
        for path in output.glob(pattern):
            cut_short(path)
    footage = Synthetic(**QUICK["data"]["synthetic"]).folder()
    for path in (
        *cache.glob("frames/*.rgb"),
        *cache.glob("*.db"),
        footage / "videos/val/val_1.mp4",
    ):
        cut_short(path)

    assert "is trained again" in command(searched[0], "--output", output).stderr
    assert [(r["status"], metrics(r), metrics(r, "test_")) for r in rows(output)] == [
        ("complete", metrics(row), metrics(row, "test_")) for row in rows(searched[1])
    ]
    assert summary(output)["best"] == summary(searched[1])["best"]
    assert len({fbod.load_model(each / "best").identity() for each in (output, searched[1])}) == 1
    client = MlflowClient(f"sqlite:///{output}/mlflow.db")
    assert {client.get_run(row["run_id"]).info.status for row in rows(output)} == {"FINISHED"}


def test_a_winner_whose_weights_were_deleted_is_trained_again(searched, output):
    shutil.rmtree(output / "best")
    (output / f"trials/{summary(output)['best']['trial']}/peer-0.safetensors").unlink()
    command(searched[0], "--output", output)
    assert len({fbod.load_model(each / "best").identity() for each in (output, searched[1])}) == 1


def test_the_users_files_and_the_weights_once_kept_survive_a_rerun(searched, output, tmp_path):
    weights = sorted(output.glob("*/*/*.safetensors"))
    own = [output / name for name in ("best/site/notes.txt", ".clip.mp4.part", ".a.b.part")]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    with (output / "best/experiment.yaml").open("a") as file:
        file.write("# mine\n")

    changes = ["--set=name=x", "--set=search.keep=best", "--set=tracking.uri=store"]
    for _ in range(2):
        printed = command(searched[0], "--output", output, *changes, cwd=tmp_path).stdout
    assert [path.read_text() for path in own] == ["mine"] * 3
    assert "# mine" in (output / "best/kept/experiment-1.yaml").read_text()
    assert "x-best" in (output / "best/experiment.yaml").read_text()
    assert sorted(output.glob("[pt]*/*/*.safetensors")) == [
        w for w in weights if "best" not in w.parts
    ]

    assert "MLflow could not" not in printed, "a folder serves as tracking.uri"
    uploaded = {path.name for path in (tmp_path / "store").glob("*/*/artifacts/best/**/*")}
    assert "model.json" in uploaded
    assert not {"notes.txt", "experiment-1.yaml"} & uploaded


def test_a_database_of_an_older_mlflow_is_upgraded_with_the_users_notes(searched, output):
    subprocess.run([sys.executable, "-c", DOWNGRADE, output / "mlflow.db"], check=True)
    run = rows(output)[0]["run_id"]
    with closing(sqlite3.connect(output / "mlflow.db")) as database, database:
        database.execute(
            "INSERT INTO tags (key, value, run_uuid) VALUES ('note', 'mine', ?)", [run]
        )
    assert "MLflow could not" not in command(searched[0], "--output", output, "--set=name=x").stdout
    assert MlflowClient(database_uri(SearchFolder(output))).get_run(run).data.tags["note"] == "mine"


def test_a_trials_folder_is_not_scored_on_its_training_clips(searched, cli, tiny_folder, tmp_path):
    for kind in ("videos", "labels"):
        shutil.copytree(tiny_folder / kind / "train", tmp_path / "seen" / kind / "test")
    assert (
        "trained or selected on all"
        in cli("evaluate", searched[1] / "trials/0", "seen", status=2).err
    )

"""Bad input, and the commands that run no search."""

import os
import shutil
import subprocess

import pytest

from search.store.folder import SearchFolder
from tests.searching import COMMAND, command, fresh_command, rows, write_experiment

pytestmark = pytest.mark.slow
SHOWING_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1", "FBOD_SEARCH_DEBUG": "1"}


def refusal(*arguments, **options):
    """Return the one line of a refusal that came before Ray was so much as imported."""
    environment = os.environ | SHOWING_IMPORTS
    lines = fresh_command(*arguments, status=2, env=environment, **options).stderr.splitlines()
    assert not any(line.endswith("| ray") or line.endswith("  ray") for line in lines)
    (message,) = (line for line in lines if line.startswith("error:"))
    return message


def test_a_typo(tmp_path):
    file = write_experiment(tmp_path, stratgies=["cpl-bc"])
    assert "Did you mean 'strategies'?" in refusal(file, cwd=tmp_path)
    assert not (tmp_path / "runs").exists()


def test_a_missing_file(tmp_path):
    assert "absent.yaml: cannot be read" in refusal("absent.yaml", cwd=tmp_path)


def test_an_unreadable_video(tiny_folder, tmp_path):
    video = shutil.copytree(tiny_folder, tmp_path / "data") / "videos/val/val_1.mp4"
    video.write_bytes(video.read_bytes()[:900])
    message = refusal(write_experiment(tmp_path, data={"path": "data"}), cwd=tmp_path)
    assert "val_1.mp4: cannot be read as a video" in message


def test_a_batch_larger_than_the_data(tmp_path):
    assert "only 64" in refusal(
        write_experiment(tmp_path, training={"batch_size": 99}), cwd=tmp_path
    )


def test_a_folder_that_holds_other_things_is_left_alone(tmp_path):
    file = write_experiment(tmp_path)
    assert "not by a search" in refusal(file, "--output", tmp_path)
    assert list(tmp_path.iterdir()) == [file]


def test_a_second_search_in_one_folder(tmp_path):
    with SearchFolder(tmp_path / "output").claimed():
        assert "another search" in refusal(
            write_experiment(tmp_path), "--output", tmp_path / "output"
        )


@pytest.mark.parametrize("name", ["ui", "report"])
def test_a_folder_that_is_no_search(name, tmp_path):
    assert "no search.json" in refusal(name, tmp_path)


def test_help_loads_no_heavy_library():
    environment = os.environ | SHOWING_IMPORTS
    done = subprocess.run([*COMMAND, "--help"], env=environment, capture_output=True, text=True)
    assert "fbod-search FILE" in done.stdout
    assert "typer" in done.stderr
    assert "numpy" not in done.stderr


def test_a_dry_run_lists_trials_and_priors_and_leaves_nothing(tmp_path):
    entries = ["all-samples", {"name": "cpl-bc", "m": [1, 2, 3]}]
    file = write_experiment(tmp_path, strategies=entries, search={"seeds": 2})
    printed = command(file, "--dry-run", cwd=tmp_path).stdout
    assert "cpl-bc: 3 search and 2 confirm trials" in printed
    assert "8 trials to run, from 6 new priors" in printed
    assert "seed 0 peer 0: 12 epochs, shared by 4" in printed
    assert "Time: about" in printed
    assert list(tmp_path.iterdir()) == [file]


def test_a_spent_time_budget_still_tries_and_confirms_each_entry(tmp_path):
    entries = [{"name": "spl-bc", "xi0": {"low": 0, "high": 1}}]
    search = {"trials": 50, "seeds": 1, "time_budget": "1s"}
    command(
        write_experiment(tmp_path, strategies=entries, search=search),
        "--output",
        tmp_path / "output",
    )
    assert 1 <= len(rows(tmp_path / "output", stage="search")) <= 3
    assert len(rows(tmp_path / "output", stage="confirm", status="complete")) == 1


def test_exit_status_1_if_no_trial_finishes(tmp_path):
    file = write_experiment(tmp_path, strategies=["spl-bc"], training={"lr": 1e30})
    assert "Lower training.lr" in command(file, "--output", tmp_path / "output", status=1).stdout
    assert [row["status"] for row in rows(tmp_path / "output")] == ["failed"]

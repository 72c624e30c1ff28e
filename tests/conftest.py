import json
import os
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

from fbod import ModelSpec, read_dataset, train
from fbod.batching.frameset import FrameSet
from fbod.batching.views import whole_frames
from fbod.media.context import TemporalContext
from fbod.runtime.process import prepare_process
from fbod.synthetic.dataset import Synthetic
from search.commands.cli import execute
from search.offline import stay_offline

ROOT = Path(__file__).parent.parent
TINY = {"train_clips": 8, "val_clips": 3, "test_clips": 4, "frames": 8, "size": (96, 64)}
SMALL_RETINANET = ModelSpec(
    "retinanet",
    {"backbone": "test_resnet", "weights": None, "width": 16, "depth": 1, "anchor_size": 12},
)

stay_offline()  # before any test file imports Ray or MLflow
prepare_process(threads=1)  # tests run side by side, and threads that share a core spin


def pytest_collection_modifyitems(items):
    """Files with slow tests first, so that no process is left alone with one at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


def reference(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def near(expected):
    """The tolerance that the reference values come with."""
    return pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keep the frame cache and Ray's token out of the real home folder."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("FBOD_SEARCH_CACHE", str(home / "cache"))
        yield


@pytest.fixture(scope="session")
def tiny_folder(private_home):
    return Synthetic(**TINY).folder()


@pytest.fixture(scope="session")
def tiny_dataset(tiny_folder):
    return read_dataset(tiny_folder)


@pytest.fixture(scope="session")
def tiny_frames(tiny_dataset):
    return FrameSet(tiny_dataset.train, TINY["size"])


def real_data(name):
    folder = Path(os.environ.get("FBOD_SEARCH_DATA", "unset"), name)
    if not folder.is_dir():
        pytest.skip(f"FBOD_SEARCH_DATA does not hold {name}")
    return folder.resolve()


@pytest.fixture(scope="session")
def halmstad():
    pytest.importorskip("matio", reason="the matlab extra is not installed")
    return real_data("halmstad-birds")


@pytest.fixture(scope="session")
def tiny_model(tiny_dataset, tmp_path_factory):
    """The folder of a detector that has learnt the tiny footage."""
    folder = tmp_path_factory.mktemp("model")
    train(tiny_dataset, epochs=30, batch_size=8).save(folder)
    return folder


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run a command in this process, which spares seconds of imports. Return what it printed."""

    def call(*arguments, status=0):
        monkeypatch.chdir(tmp_path)
        ended = execute(list(map(str, arguments)), sys.stderr)
        printed = capsys.readouterr()
        assert ended == status, printed
        return printed

    return call


def shown(frames, windows=None, context=TemporalContext(2, True)):  # noqa: B008
    """Return the whole (windows, frames, 3, height, width) that training sees."""
    views = whole_frames(
        frames, np.arange(len(frames)) if windows is None else np.array(windows), context
    )
    return views.pixels.cut(views.rows, views.origins, views.size, torch.device("cpu"))


@pytest.fixture(scope="session")
def ordinary(tmp_path_factory):
    """Small files in the shapes that real tools and data sets have."""
    with tarfile.open(ROOT / "tests/ordinary-files.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("ordinary"), filter="data")
    return folder

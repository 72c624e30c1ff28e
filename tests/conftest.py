import json
import os
from pathlib import Path

import pytest

import search  # noqa: F401  (turns off what Ray and MLflow would send out, before they load)
from fbod import read_dataset
from fbod.data.frameset import FrameSet
from fbod.data.synthetic import Synthetic

TINY = {"train_clips": 8, "val_clips": 3, "test_clips": 4, "frames": 8, "size": (96, 64)}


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


@pytest.fixture(scope="session")
def halmstad():
    folder = Path(os.environ.get("FBOD_SEARCH_DATA", "unset"), "halmstad-birds")
    if not folder.is_dir():
        pytest.skip("FBOD_SEARCH_DATA does not hold halmstad-birds")
    return folder.resolve()

"""Looking at a data set, and getting a first experiment file for it."""

import json
import shutil

import cv2
import pytest

from fbod.training.data import TrainingData
from search.config.experiment import load_experiment
from search.store.data import SearchData
from search.store.defaults import with_defaults
from tests import label_writers as writers
from tests.fbod.labels.test_formats import photographs
from tests.searching import write_experiment


def test_inspect_counts_and_draws(cli, tmp_path):
    writers.cvat_video(tmp_path / "data", reels := writers.random_reels(0))
    found = json.loads(
        cli("inspect", "data", "--json", "--sheet", "a.png", "--set", "data.size=[32, 32]").out
    )
    for split, counts in found["splits"].items():
        frames = [boxes for reel in reels if reel.split == split for boxes in reel.frames]
        assert (counts["frames"], counts["boxes"]) == (len(frames), sum(map(len, frames)))
    sides = [
        (max(b[2] - b[0], b[3] - b[1]), max(r.size)) for r in reels for f in r.frames for b in f
    ]
    assert found["box_sides"]["source"]["max"] == max(side for side, _ in sides)
    assert found["box_sides"]["resized"]["max"] == pytest.approx(
        max(32 * a / b for a, b in sides), 0.05
    )
    assert (found["format"], found["problems"], set(found["classes"])) == (
        "cvat",
        [],
        {"bird", "drone"},
    )
    sheet = cv2.imread(str(tmp_path / found["contact_sheet"])).astype(int)
    assert (sheet[..., 2] - sheet[..., 1] > 100).sum() > 1000, "boxes are drawn in red"
    assert "No problem found" in cli("inspect", "data").out


def test_inspect_lists_every_problem_and_a_search_stops_at_the_first(cli, tiny_folder, tmp_path):
    data = shutil.copytree(tiny_folder, tmp_path / "data")
    (data / "videos/train/train_1.mp4").unlink()
    shutil.copy(data / "labels/train/train_2_000000.xml", data / "labels/train/train_2_000099.xml")
    shutil.copy(data / "videos/train/train_0.mp4", data / "videos/test/test_0.mp4")
    (data / "labels/val/val_0_000001.xml").write_text("<annotation>")
    problems = " ".join(json.loads(cli("inspect", data, "--json", status=2).out)["problems"])
    for cause in ("of clip train_1", "frame 99 of train_2", "same footage", "val_0_000001.xml"):
        assert cause in problems
    assert (
        "val_0_000001.xml" in cli(write_experiment(tmp_path, data={"path": "data"}), status=2).err
    )


def test_a_size_that_shrinks_the_objects_to_nothing_is_refused_and_init_avoids_it(cli, tmp_path):
    boxes = [[(9, 9, 12, 12, "bird")]] * 3
    writers.fbd_sv(
        tmp_path / "data", [writers.Reel(s, s, (1280, 64), boxes) for s in ("train", "val", "test")]
    )
    assert "shrink below 2 pixels" in cli("inspect", "data", status=2).err
    assert "Raise data.size" in cli(write_experiment(tmp_path, data={"path": "data"}), status=2).err
    cli("init", "data")
    assert load_experiment(tmp_path / "experiments.yaml").data.size == (1280, 64)


@pytest.mark.parametrize("stills", [False, True])
def test_init_writes_a_file_that_suits_the_data(cli, tmp_path, stills):
    data = tmp_path / 'my "clips": #1'
    photographs(data, 30) if stills else writers.spreadsheet(data, writers.random_reels(0))
    cli("init", data, "--output", "plans/first.yaml")
    experiment = load_experiment(tmp_path / "plans/first.yaml")
    read = SearchData.read(experiment.data, experiment.many_classes)
    assert read.dataset.path == data
    for setting in experiment.settings:
        assert (setting.model.name == "retinanet") == stills
        assert setting.recipe.batch_size <= read.windows("train")
    assert "exists" in cli("init", data, "--output", "plans/first.yaml", status=2).err


@pytest.mark.parametrize(("side", "crop"), [(12, 64), (40, 96)])
def test_the_default_crop_is_twice_the_objects_size(tmp_path, side, crop):
    boxes = [[(0, 0, side, 9, "bird")]] * 3
    writers.fbd_sv(
        tmp_path / "data", [writers.Reel(s, s, (96, 64), boxes) for s in ("train", "val", "test")]
    )
    experiment = load_experiment(write_experiment(tmp_path, data={"path": "data"}))
    adapted = with_defaults(experiment, SearchData.read(experiment.data))
    assert adapted.entries[0].setting(None).recipe.crop == crop


@pytest.mark.parametrize(
    ("training", "steps"), [({}, 2000), ({"epochs": 2}, None), ({"steps": 50}, 50)]
)
def test_little_footage_gets_more_steps_unless_a_length_is_set(tmp_path, training, steps):
    experiment = load_experiment(write_experiment(tmp_path, training=training))
    adapted = with_defaults(experiment, SearchData.read(experiment.data))
    recipe = adapted.entries[0].setting(None).recipe
    assert recipe.steps == steps


def test_the_frame_cache_can_be_cleared_under_a_set_that_is_in_use(cli, tiny_dataset):
    frames = TrainingData(tiny_dataset, (160, 128)).frames("train")
    paths = frames.stores.whole.pixels.paths
    assert "holds 0 MB" not in cli("cache").out
    assert "holds 0 MB" in cli("cache", "--clear").out
    assert not any(path.exists() for path in paths)
    assert frames.stores.clutter.any()


def test_under_a_label_budget_every_cycle_gets_the_steps_of_the_last(tmp_path):
    budget = {"initial": 0.25, "step": 0.25, "cycles": 2}
    experiment = load_experiment(
        write_experiment(tmp_path, labelling=budget, strategies=["spl-bc"])
    )
    adapted = with_defaults(experiment, SearchData.read(experiment.data))
    cycle = adapted.entries[0].setting(None).recipe_of_a_cycle()
    assert [cycle.steps_per_epoch(windows) for windows in (16, 32, 48)] == [48 // 8] * 3


@pytest.mark.parametrize("name", ["init", "inspect"])
def test_footage_without_labels_is_pointed_to_bootstrap(cli, tiny_folder, name):
    printed = cli(name, tiny_folder / "videos/train", status=2)
    assert "fbod-search bootstrap" in printed.err

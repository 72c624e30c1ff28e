"""No scene in two splits, enough clips in each, and sparse labels kept."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from fbod import InputError, read_dataset
from fbod.data.likeness import join_alike
from fbod.data.splitting import hold_out
from fbod.labels.clip import BOX, Clip
from fbod.media.looks import looks_of
from search.config.experiment import load_experiment
from search.config.sections import Data
from search.store.data import SearchData
from tests.label_writers import put

SIZE = (192, 128)


def scenery(seed):
    rng = np.random.default_rng(seed)
    layers = (rng.integers(128, size=(n, n, 3), dtype=np.uint8) for n in (6, 40))
    return sum(
        cv2.resize(layer, (320, 256), interpolation=cv2.INTER_CUBIC) // 1 for layer in layers
    )


def film(path, scene, start, frames=8, shift=0, flip=False):
    """Write a clip of a bird that sets out from `start`, and return its rows of a CSV."""
    path.parent.mkdir(parents=True, exist_ok=True)
    video, rows = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, SIZE), ""
    for frame in range(frames):
        image, x = scenery(scene)[shift : shift + 128, shift : shift + 192].copy(), start + frame
        image[40:48, x : x + 8] = 0
        video.write(cv2.flip(image, 1) if flip else image)
        x = 184 - x if flip else x
        rows += f"{path.name},{frame},{x},40,{x + 8},48\n"
    video.release()
    return rows


def label(root, *rows):
    put(root / "labels.csv", "video,frame,x1,y1,x2,y2\n" + "".join(rows))
    return root


def roles(dataset):
    return [[clip.name for clip in own] for own in (dataset.train, dataset.selection, dataset.test)]


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """Eight scenes, each seen straight, panned and mirrored, under names that do not tell."""
    root, names = tmp_path_factory.mktemp("sites"), np.random.default_rng(0).permutation(24)
    ways = [{}, {"shift": 25}, {"flip": True}]
    rows = [
        film(root / f"c{name}.mp4", n // 3, 10 + 5 * n, **ways[n % 3])
        for n, name in enumerate(names)
    ]
    return label(root, *rows), {f"c{name}": n // 3 for n, name in enumerate(names)}


def test_each_scene_stays_in_one_split(sites):
    root, scenes = sites
    found = [{scenes[name] for name in names} for names in roles(read_dataset(root))]
    assert sorted(scene for own in found for scene in own) == list(range(8))
    assert min(map(len, found)) >= 1


def test_the_users_groups_replace_those_found(sites):
    root, scenes = sites
    found = roles(read_dataset(root, groups=[["c1*"], ["c2", "C3.mp4"]]))
    assert sum(any(name.startswith("c1") for name in names) for names in found) == 1
    assert any({"c2", "c3"} <= set(names) for names in found)
    assert sum(len({scenes[name] for name in names}) for names in found) > 8
    with pytest.raises(InputError, match="groups names harbour"):
        read_dataset(root, groups=[["harbour"]])


def test_a_stored_search_keeps_its_split(sites):
    """Release 0.3.0 gave these."""
    old = SearchData.read(Data(path=sites[0]), first_format=3).dataset
    assert [sorted(names) for names in roles(old)[1:]] == [["c19", "c5"], ["c14", "c4", "c7", "c8"]]


def test_a_shared_clock_makes_no_shared_scene():
    images = [scenery(seed) for seed in (0, 1, 0)]
    for image in images:
        image[:24] = 0
        cv2.putText(image, "2027-01-05 12:00:00 CAM", (4, 18), 0, 0.6, (255, 255, 255))
    assert join_alike([looks_of([image]) for image in images]) == [[0, 2]]


@pytest.fixture
def own_split(tmp_path):
    return [
        film(tmp_path / f"{split}/{n}.mp4", n, 20 * n + 9)
        for n, split in enumerate(["train", "train", "val", "test"])
    ]


def test_a_scene_that_the_users_splits_share_is_named(own_split, tmp_path):
    label(tmp_path, *own_split, film(tmp_path / "test/later.mp4", 0, 100, shift=20))
    assert "as later does that of 0" in " ".join(read_dataset(tmp_path).notes)


@pytest.mark.parametrize("flip", [False, True])
def test_an_altered_copy_in_another_split_is_refused(own_split, tmp_path, flip):
    label(tmp_path, *own_split, film(tmp_path / "test/again.avi", 0, 9, flip=flip))
    with pytest.raises(InputError, match=r"0\.mp4 and .*again\.avi are the same footage"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("name", ["photo", "cam0_0002_jpg.rf.0123456789abcdef"])
def test_a_copy_of_a_training_image_is_no_test_image(ordinary, tmp_path, name):
    root = shutil.copytree(ordinary / "labels/yolo-pose", tmp_path / "data")
    shutil.copy(root / "images/train/cam0_0002.jpg", root / f"images/test/{name}.jpg")
    shutil.copy(root / "labels/train/cam0_0002.txt", root / f"labels/test/{name}.txt")
    with pytest.raises(InputError, match="same footage"):
        read_dataset(root)


def test_roboflows_augmented_copies_stay_together(tmp_path):
    for photo in range(12):
        for copy in range(3):
            name = f"IMG-{photo}_jpg.rf.{copy:032}"
            put(tmp_path / f"train/labels/{name}.txt", "0 .5 .5 .1 .1")
            (tmp_path / "train/images").mkdir(exist_ok=True)
            cv2.imwrite(str(tmp_path / f"train/images/{name}.jpg"), scenery(3 * photo + copy))
    found = [{name.partition("_")[0] for name in names} for names in roles(read_dataset(tmp_path))]
    assert sum(map(len, found)) == 12
    shutil.copytree(
        tmp_path / "train",
        tmp_path / "test",
        copy_function=lambda a, b: "IMG-1_" in a and a[-5] == "0" and shutil.move(a, b),
    )
    with pytest.raises(InputError, match="same footage"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("count", [7, 10, 20, 100])
def test_whatever_their_names_there_are_clips_for_a_verdict_and_a_threshold(count):
    rng = np.random.default_rng(count)
    for _ in range(100):
        names = [f"{name}" for name in rng.choice(10**6, count, replace=False)]
        clips = [Clip(name, None, np.arange(1), np.zeros(1, BOX)) for name in names]
        scenes = {name: n for n, name in enumerate(names)}
        left, test = hold_out(clips, "test", Path(), [], scenes)
        train, selection = hold_out(left, "selection", Path(), [], scenes)
        assert len(test) >= 3 and len(selection) >= 1 + (count >= 10) and len(train) >= 0.4 * count


@pytest.mark.slow
def test_no_test_clip_of_the_unsplit_birds_shows_a_training_scene(halmstad, tmp_path):
    for path in halmstad.glob("*/V_*"):
        (tmp_path / path.name).symlink_to(path)
    found = [{int(name[-3:]) for name in names} for names in roles(read_dataset(tmp_path))]
    # Model-labelled, from a sheet of each clip's first and last frames.
    scenes = [
        {1, 2, 3},
        {6, 7, 8, 10, 11, 13, 14, 15},
        {16, 17, 18, 19, 24},
        {21, 22, 23},
        {25, 26, 31, 32, 33, 34},
        {27, 28, 30, 36, 42},
        {39, 40, 41},
    ]
    assert all(any(scene <= names for names in found) for scene in scenes)
    assert min(map(len, found)) >= 3


def test_init_and_frame_step_keep_sparse_boxes(cli, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "a.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, (32, 32))
    for _ in range(15_000):
        video.write(np.zeros((32, 32, 3), np.uint8))
    video.release()
    box = '<box frame="{}" xtl="1" ytl="1" xbr="12" ybr="12" outside="{}"/>'
    tracks = (
        f'<track label="bird">{box.format(n, 0)}{box.format(n + 5, 1)}</track>'
        for n in range(0, 15_000, 750)
    )
    put(tmp_path / "annotations.xml", f"<annotations>{''.join(tracks)}</annotations>")
    cli("init", tmp_path)
    config = load_experiment(tmp_path / "experiments.yaml").data
    thinned, whole = (
        SearchData.read(replace(config, frame_step=n)) for n in (config.frame_step, 1)
    )
    assert thinned.windows("train") < whole.windows("train") / 3
    assert [thinned.boxes(role) for role in ("train", "selection")] == [
        whole.boxes(role) for role in ("train", "selection")
    ]
    bounded = whole.dataset.at_most(1000)
    assert 400 < len(bounded.train[0].frames) <= 1000
    assert len(bounded.train[0].boxes) == whole.boxes("train")


def test_labels_without_any_box_are_refused_in_plain_words(tmp_path):
    for number in range(3):
        film(tmp_path / f"{number}.mp4", number, 9)
    with pytest.raises(InputError, match="too few training frames with boxes"):
        read_dataset(label(tmp_path, *(f"{number}.mp4,0,,,,\n" for number in range(3))))

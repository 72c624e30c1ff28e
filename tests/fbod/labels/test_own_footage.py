"""What people bring: one long video, exports still zipped, and more labels in another format."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import fbod
from search.config.sections import Data
from search.store.data import SearchData
from tests.fbod.labels.test_formats import table
from tests.label_writers import Reel, cvat_video, put

BOX = (8, 8, 20, 16, "bird")


def cvat_export(root, clips=4, frames=40, first=0):
    reels = [
        Reel("train", f"mast {n}", (64 + 2 * n, 64), [[BOX]] * frames)
        for n in range(first, first + clips)
    ]
    cvat_video(root, reels)
    return reels


def add_picked_frames(root, frames):
    """As CVAT exports the frames that `select` wrote of a new video."""
    Reel("train", "new", (96, 64), [[]] * 100).write_video(root / "footage")
    images = [{"id": n, "file_name": f"new_{n:06}.jpg", "width": 96, "height": 64} for n in frames]
    boxes = [{"id": n, "image_id": n, "category_id": 1, "bbox": [1, 2, 9, 9]} for n in frames]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "bird"}]}
    put(root / "round 2/annotations/instances_default.json", json.dumps(coco))


def frames_by_clip(dataset):
    return {c.name: c.frames.tolist() for c in dataset.train + dataset.selection + dataset.test}


@pytest.mark.parametrize("frames", [24, 90, 700])
def test_one_video_is_cut_in_time_and_its_parts_share_no_pixel(tmp_path, frames):
    cvat_export(tmp_path, clips=1, frames=frames)
    dataset = fbod.read_dataset(tmp_path)
    (train,), (selection,), (test,) = dataset.train, dataset.selection, dataset.test
    assert train.frames[-1] + 2 < selection.frames[0] - 2
    assert selection.frames[-1] + 2 < test.frames[0] - 2
    assert (train.frames[0], test.frames[-1]) == (0, frames - 1)
    assert len(test.frames) == pytest.approx(frames / 5, abs=1)
    assert all(set(c.boxes["frame"]) == set(c.frames) for c in (train, selection, test))
    assert sum("expect less elsewhere" in note for note in dataset.notes) == 2


def test_of_two_videos_one_tests_whole(tmp_path):
    cvat_export(tmp_path, clips=2)
    dataset = fbod.read_dataset(tmp_path)
    assert dataset.train[0].name == dataset.selection[0].name != dataset.test[0].name
    assert len(dataset.test[0].frames) == 40


def test_a_few_frames_are_too_few_to_cut(tmp_path):
    cvat_export(tmp_path, clips=1, frames=8)
    with pytest.raises(fbod.InputError, match="too few training frames"):
        fbod.read_dataset(tmp_path)


def test_init_asks_for_no_reruns_that_could_give_no_verdict(cli, tmp_path):
    cvat_export(tmp_path / "one", clips=1)
    assert "from frame 32 on" in cli("init", "one").out
    assert "seeds: 0" in (tmp_path / "experiments.yaml").read_text()


def test_tasks_are_read_once_each_whether_zipped_unpacked_or_both(tmp_path):
    cvat_export(tmp_path)
    tasks, expected = sorted(tmp_path.glob("task *")), table(tmp_path)
    for task in tasks:
        shutil.make_archive(task, "zip", task)
    tasks[0] = tasks[0].rename(tmp_path / "renamed")
    for task in tasks:
        assert table(tmp_path) == expected
        shutil.rmtree(task)
    assert table(tmp_path) == expected


def test_two_formats_are_joined_as_the_message_says(cli, tmp_path):
    cvat_export(tmp_path / "data")
    add_picked_frames(tmp_path / "data", [10, 50])
    assert "set it to [coco, cvat]" in cli("init", "data", status=2).err
    printed = cli("inspect", "data", "--json", "--set", "data.format=[coco, cvat]").out
    assert json.loads(printed)["splits"]["train"]["frames"] == 4 * 40 + 2
    assert sum(map(len, json.loads(printed)["clips"].values())) == 5
    notes = fbod.read_dataset(tmp_path / "data", format="cvat").notes
    assert any("Left out 1 coco label files" in note for note in notes)


def test_joined_formats_may_not_label_a_frame_twice(tmp_path):
    cvat_export(tmp_path)
    put(tmp_path / "again.csv", "video,frame,x1,y1,x2,y2\nmast 0,3,1,1,9,9\n")
    with pytest.raises(fbod.InputError, match="both label frame 3 of mast 0"):
        fbod.read_dataset(tmp_path, format=["cvat", "csv"])


def test_select_leaves_out_what_any_format_labels(cli, tiny_model, tmp_path):
    cvat_export(tmp_path / "pool", clips=1)
    add_picked_frames(tmp_path / "pool", [10, 50])
    printed = cli("select", tiny_model, "pool", "--count", 1, "--output", "next.csv").out
    assert "Left out 42 frames that have labels" in printed


def test_select_names_a_damaged_label_file_in_the_pool(cli, tiny_model, tmp_path):
    Reel("", "new", (96, 64), [[]] * 9).write_video(tmp_path / "pool")
    put(tmp_path / "pool/labels.json", '{"ima')
    printed = cli("select", tiny_model, "pool", "--count", 1, "--output", "next.csv", status=2)
    assert "labels.json" in printed.err


def test_frame_step_keeps_picked_frames_except_in_a_search_begun_without_that_rule(tmp_path):
    cvat_export(tmp_path)
    add_picked_frames(tmp_path, picked := [10, 35, 60, 85])
    data = Data(tmp_path, frame_step=5, format=["coco", "cvat"])
    now, earlier = (frames_by_clip(SearchData.read(data, first_format=n).dataset) for n in (3, 2))
    assert (now.pop("new"), earlier.pop("new")) == (picked, [60])
    assert now == earlier


def test_frame_step_thins_footage_that_is_labelled_sparsely_throughout(tiny_dataset):
    sparse = [clip.only(np.array([0, 3, 6])) for clip in tiny_dataset.train]
    thinned = replace(tiny_dataset, train=sparse, selection=sparse).every(3)
    assert {tuple(clip.frames) for clip in thinned.train} == {(3,)}


def test_evaluate_leaves_out_what_the_model_studied(cli, tiny_model, tiny_folder, tmp_path):
    def tested(folder):
        return json.loads(cli("evaluate", tiny_model, folder, "--json").out)

    mixed, fair = shutil.copytree(tiny_folder, tmp_path / "mixed"), tested(tiny_folder)
    for kind in ("videos", "labels"):
        shutil.copytree(mixed / kind / "train", mixed / kind / "test", dirs_exist_ok=True)
    got = tested(mixed)
    assert (got["clips"], got["ap"]) == (fair["clips"], fair["ap"])
    assert "Left out 64 frames that the model was trained or selected on." in got["notes"]
    for path in mixed.glob("*/test/test_*"):
        path.unlink()
    assert "all of its test frames" in cli("evaluate", tiny_model, mixed, status=2).err

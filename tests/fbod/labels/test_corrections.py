"""`data.corrections` and `data.negatives`."""

import shutil

import numpy as np
import pytest
import torch

from fbod import InputError, read_dataset
from fbod.batching.frameset import FrameSet
from fbod.batching.views import random_crops
from fbod.data.dataset import fingerprint
from fbod.media.context import TemporalContext
from fbod.synthetic.dataset import Synthetic, write_voc
from tests.label_writers import Reel

HEADER = "video,frame,x1,y1,x2,y2,class,decision"


def review(path, *lines, header=HEADER):
    path.write_text("\n".join([header, *(",".join(map(str, line)) for line in lines)]))
    return path


def boxes_in(clip, frame):
    own = clip.boxes[clip.boxes["frame"] == frame]
    return [(*box["corners"].tolist(), box["name"], box["ignored"]) for box in own]


def test_a_review_changes_only_the_boxes_that_it_decides_on(tiny_folder, tiny_dataset, tmp_path):
    clip = tiny_dataset.train[0]
    video, free = clip.footage.path, (0, 0, 4, 4)
    gone, kept = boxes_in(clip, 1)[0][:4], np.add(boxes_in(clip, 2)[0][:4], 0.5)
    lines = [1, *gone, "", "reject"], [2, *kept, "", "accept"], [3, *free, "", "Accept"]
    lines += [3, 50, 0, 54, 4, "", "open"], [4, *free, "'=Kite", "accept"]
    file = review(tmp_path / "review.csv", *([video, *line] for line in lines[:4]))
    dataset = read_dataset(tiny_folder, corrections=file)
    assert boxes_in(dataset.train[0], 1) == boxes_in(clip, 1)[1:]
    assert boxes_in(dataset.train[0], 2) == boxes_in(clip, 2)
    assert boxes_in(dataset.train[0], 3) == [*boxes_in(clip, 3), (*free, "bird", False)]
    assert dataset.train[0].decoys["corners"].tolist() == [list(gone)]
    assert fingerprint(dataset.train[1:] + dataset.test) == fingerprint(
        tiny_dataset.train[1:] + tiny_dataset.test
    )
    later = review(tmp_path / "later.csv", [video, *lines[4]])
    assert read_dataset(tiny_folder, corrections=[file, later]).names == ["=Kite", "bird"]


def test_other_labels_replace_their_frames_also_from_inside_the_data_set(
    tiny_folder, tiny_dataset, tmp_path
):
    root, clip = shutil.copytree(tiny_folder, tmp_path / "data"), tiny_dataset.test[0]
    (root / "fixes").mkdir()
    write_voc(root / f"fixes/{clip.name}_000002.xml", (96, 64), np.array([[1, 2, 9, 8]]), [0])
    corrected = read_dataset(root, corrections=root / "fixes", first_frame=0).test[0]
    assert boxes_in(corrected, 2) == [(1, 2, 9, 8, "bird", False)]
    assert boxes_in(corrected, 3) == boxes_in(clip, 3)


@pytest.mark.parametrize("as_images", [False, True])
def test_a_review_alone_teaches_nothing_of_what_it_leaves_open(tiny_folder, tmp_path, as_images):
    lines, decided = [], {2: "accept", 3: "reject", 4: "open"}
    for name in "abcd":
        reel = Reel("", name, (96, 64), [[]] * 8)
        if as_images:
            files = reel.write_images(tmp_path / "raw" / name, first=1)
            places = [(path, 0) for path, _ in files]
        else:
            places = [(reel.write_video(tmp_path / "raw"), frame) for frame in range(8)]
        for frame, decision in decided.items():
            lines += (
                [*places[frame], 5, 5, 15, 15, "", decision],
                [*places[frame], 40, 5, 50, 15, "", "open"],
            )
    dataset = read_dataset(
        tmp_path / "raw", corrections=review(tmp_path / "a.csv", *lines), groups=[]
    )
    clip, first = dataset.train[0], int(as_images)
    assert (clip.frames - first).tolist() == [2, 3]
    assert (clip.unlabelled - first).tolist() == [0, 1, 4, 5, 6, 7]
    assert [box[-1] for frame in clip.frames for box in boxes_in(clip, frame)] == [
        False,
        True,
        True,
    ]


def test_one_named_track_does_not_name_the_others(tmp_path):
    videos = [Reel("", name, (96, 64), [[]] * 8).write_video(tmp_path / "raw") for name in "abcd"]
    lines = [
        [v, n, 5, 5, 15, 15, kind, "accept"] for v in videos for n, kind in enumerate(["", "drone"])
    ]
    dataset = read_dataset(
        tmp_path / "raw", corrections=review(tmp_path / "a.csv", *lines), groups=[]
    )
    assert dataset.names == ["drone", "object"]


def test_a_reviewed_video_is_not_taken_for_its_namesake(tiny_folder, tiny_dataset, tmp_path):
    other = Reel("", "train_0", (96, 64), [[]] * 8).write_video(tmp_path / "site")
    file = review(tmp_path / "a.csv", [other, 0, 0, 0, 4, 4, "", "accept"])
    *known, new = read_dataset(tiny_folder, corrections=file).train
    assert fingerprint(known) == fingerprint(tiny_dataset.train)
    assert (new.name, new.footage.path) == ("corrected/train_0", other)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (["train_0", 1, 0, 0, 4, 4, "", "maybe"], "a.csv.*line 2.*'maybe'"),
        (["train_0", 99, 0, 0, 4, 4, "", "accept"], "a.csv.*frame 99"),
        (["gone.mp4", 1, 0, 0, 4, 4, "", "accept"], "a.csv.*no video"),
        (["train_0", 1, 0, 0, 4, 4, "", "open"], "a.csv.*no decision"),
    ],
)
def test_a_bad_review_is_named(tiny_folder, tmp_path, line, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(tiny_folder, corrections=review(tmp_path / "a.csv", line))


@pytest.mark.parametrize("small_bytes", [2**28, 0], ids=["whole frames", "patches"])
def test_training_looks_at_what_was_rejected(tmp_path, monkeypatch, small_bytes):
    monkeypatch.setattr("fbod.batching.stores.SMALL_BYTES", small_bytes)
    folder = Synthetic(2, 1, 1, frames=12, size=(640, 480), birds=1).folder()
    file = review(tmp_path / "a.csv", ["train_1", 5, 600, 20, 610, 30, "", "reject"])
    frames = FrameSet(read_dataset(folder, corrections=file).train, (640, 480))
    assert (frames.store(32).sites is None) == bool(small_bytes)
    windows, context = np.arange(1000) % len(frames), TemporalContext(0, True)
    views = random_crops(frames, windows, 32, context, np.random.default_rng(0))
    inside = np.subtract((605, 25), views.origins[:, 0])
    shown = np.flatnonzero(((inside > 0) & (inside < 32)).all(1))
    assert len(shown) == pytest.approx(160, abs=40)
    (image,) = frames.clips[1].footage.read([5])
    crops = views.pixels.cut(
        views.rows[shown], views.origins[shown], views.size, torch.device("cpu")
    )
    same = [
        np.array_equal(crop[0, 1], image[y : y + 32, x : x + 32, 1])
        for crop, (x, y) in zip(crops, views.origins[shown, 0], strict=True)
    ]
    assert np.mean(same) > 0.95


def test_negatives_are_empty_training_clips_that_do_not_crowd_out_the_rest(
    tiny_folder, tiny_dataset, tmp_path
):
    Reel("", "night", (96, 64), [[]] * 300).write_video(tmp_path / "nothing")
    *known, empty = read_dataset(tiny_folder, negatives=tmp_path / "nothing").train
    assert fingerprint(known) == fingerprint(tiny_dataset.train)
    assert len(empty.boxes) == 0 < len(empty.frames) <= 32
    with pytest.raises(InputError, match=r"train_0\.mp4: is among data\.negatives"):
        read_dataset(tiny_folder, negatives=tiny_folder / "videos/train")

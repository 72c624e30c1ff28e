"""Reading labelled footage from real files, clean and not."""

import json
import shutil
import tarfile

import cv2
import numpy as np
import pytest
import torch

from fbod import InputError, read_dataset
from fbod.batching.frameset import FrameSet
from fbod.data.dataset import fingerprint
from fbod.data.label_noise import PLANTED, LabelNoise
from fbod.data.unseen import read_test_clips
from fbod.diagnostics import Diagnostics
from fbod.labels.labelled_frames import LabelledFrames
from fbod.synthetic.dataset import Synthetic
from search.store import legacy
from tests.conftest import TINY, shown

LABEL = "labels/train/train_0_000002.xml"
VIDEO = "videos/train/train_0.mp4"


@pytest.fixture
def folder(tiny_folder, tmp_path):
    return shutil.copytree(tiny_folder, tmp_path / "vögel 2024")


def voc(*boxes, name="bird", extra=""):
    tags = ("xmin", "ymin", "xmax", "ymax")
    corners = ("".join(f"<{t}>{v}</{t}>" for t, v in zip(tags, box, strict=False)) for box in boxes)
    objects = (f"<object><name>{name}</name>{extra}<bndbox>{c}</bndbox></object>" for c in corners)
    return f"<annotation>{''.join(objects)}</annotation>"


def boxes_in_label(folder):
    boxes = read_dataset(folder).train[0].boxes
    return boxes[boxes["frame"] == 2]


def pixels(clips):
    return shown(FrameSet(clips, TINY["size"]))


def names(clips):
    return {clip.name for clip in clips}


def test_voc_corners_become_zero_based_and_difficult_a_grade(folder):
    (folder / LABEL).write_text(voc((11, 21, 30, 40), extra="<difficult>2</difficult>"))
    (box,) = boxes_in_label(folder)
    assert (box["corners"].tolist(), box["grade"]) == ([10, 20, 30, 40], 2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_labels_as_windows_saves_them(folder, encoding):
    text = voc((" 11 ", "21.0", 30, 40), name="Bird").replace("><", ">\r\n<")
    (folder / LABEL).write_bytes(text.encode(encoding))
    assert boxes_in_label(folder)["corners"].tolist() == [[10, 20, 30, 40]]


def test_letter_case_and_stray_files_change_nothing(folder, tiny_dataset):
    (folder / VIDEO).rename(folder / VIDEO.replace("mp4", "MP4"))
    (folder / "labels/train/._train_0_000002.xml").write_bytes(b"\0\5")
    (folder / "videos/train/Thumbs.db").touch()
    (folder / "labels/train").rename(folder / "labels/Train")
    assert fingerprint(read_dataset(folder).train) == fingerprint(tiny_dataset.train)


def test_what_is_left_out_is_counted(folder):
    (folder / LABEL).write_text(voc((11, 21, 10, 40), (200, 1, 220, 9), (90, 1, 120, 9)))
    (folder / LABEL.replace("2.xml", "3.xml")).unlink()
    assert boxes_in_label(folder)["corners"].tolist() == [[89, 0, 96, 9]]
    dataset = read_dataset(folder)
    assert 3 not in dataset.train[0].frames
    assert sorted(dataset.notes[1:]) == [
        "Left out 1 frames that no label file covers.",
        "Left out 2 boxes with no area inside the frame.",
    ]


def test_several_classes_are_merged_only_if_they_are_listed(folder):
    (folder / LABEL).write_text(voc((11, 21, 30, 40), name="drone"))
    assert read_dataset(folder).merged_if_listed().names == ["bird", "drone"]
    assert read_dataset(folder, ["bird", "drone"]).merged_if_listed().names == ["bird+drone"]
    assert 2 not in read_dataset(folder, ["Bird"]).train[0].boxes["frame"]


BOMB = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<annotation><object>", "no element found"),
        ("<html/>", "not <annotation>"),
        (voc((1, 2, 3)), "lacks one of"),
        (voc((1, 2, "wide", 9)), "wide"),
        (voc((1, 2, "NaN", 9)), "finite"),
        (voc((1, 2, 8, 9), extra="<difficult>7</difficult>"), "grades run from 0 to 3"),
        ("<annotation><size><width>192</width><height>128</height></size></annotation>", "192×128"),
        (f'<!DOCTYPE a [<!ENTITY a0 "ha">{BOMB}]><annotation>&a9;</annotation>', "amplification"),
    ],
)
def test_a_bad_label_file_is_named_with_its_cause(folder, text, cause):
    (folder / LABEL).write_text(text)
    with pytest.raises(InputError, match=f"train_0_000002.xml.*{cause}"):
        read_dataset(folder)


def test_labels_past_the_end_of_the_video(folder):
    shutil.copy(folder / LABEL, folder / LABEL.replace("2.xml", "8.xml"))
    with pytest.raises(InputError, match=r"frame 8 .*train_0\.mp4 has no such frame"):
        read_dataset(folder)


def test_a_video_that_ends_early_is_refused_and_leaves_no_cache(folder):
    (folder / VIDEO).unlink()
    path = (folder / VIDEO).with_suffix(".avi")
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 25, TINY["size"])
    for _ in range(8):
        writer.write(np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8))
    writer.release()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for _ in range(2):
        with pytest.raises(InputError, match=r"train_0\.avi: is damaged or cut short"):
            pixels(read_dataset(folder).train)


def test_extracted_frames_give_the_same_pixels_as_the_video(folder, tiny_dataset):
    (folder / "images/train").mkdir(parents=True)
    for clip in tiny_dataset.train:
        for frame, image in enumerate(clip.footage.read(clip.frames)):
            cv2.imwrite(str(folder / f"images/train/{clip.name}_{frame:06}.png"), image)
    shutil.rmtree(folder / "videos/train")
    assert torch.equal(pixels(read_dataset(folder).train), pixels(tiny_dataset.train))


def test_a_replaced_video_is_decoded_again(folder):
    before = pixels(read_dataset(folder).train)
    shutil.copy2(Synthetic(**TINY, seed=1).folder() / VIDEO, folder / VIDEO)
    assert not torch.equal(pixels(read_dataset(folder).train), before)


def test_without_a_test_split_val_tests_and_whole_training_clips_select(folder):
    shutil.rmtree(folder / "labels/test")
    dataset = read_dataset(folder)
    assert (
        names(dataset.test)
        == names(read_test_clips(folder, None, LabelledFrames(), Diagnostics(), legacy.hold_out))
        == {"val_0", "val_1", "val_2"}
    )
    assert dataset.selection
    assert sorted(clip.name for clip in dataset.train + dataset.selection) == [
        f"train_{n}" for n in range(8)
    ]


def test_the_same_footage_in_two_splits_is_refused(folder):
    shutil.copy(folder / VIDEO, folder / "videos/test/test_1.mp4")
    with pytest.raises(InputError, match="same footage"):
        read_dataset(folder)


def test_label_noise_has_the_shares_asked_for(tiny_dataset):
    def spoilt(**noise):
        noises = (LabelNoise(**noise, seed=seed) for seed in range(20))
        return np.concatenate([n.spoil(clip).boxes for n in noises for clip in tiny_dataset.train])

    clean = spoilt()
    assert len(spoilt(drop=0.3)) / len(clean) == pytest.approx(0.7, abs=0.03)
    assert (spoilt(add=0.1)["name"] == PLANTED).sum() / len(clean) == pytest.approx(0.1, abs=0.03)
    jittered = spoilt(jitter=0.4)["corners"]
    assert (jittered != clean["corners"]).any(1).mean() == pytest.approx(0.4, abs=0.03)
    assert (jittered[:, 2:] > jittered[:, :2]).all()


@pytest.mark.slow
def test_halmstad_gives_its_published_boxes_in_both_layouts(halmstad, tmp_path):
    expected = json.loads((halmstad / "expected.json").read_text())
    with tarfile.open(halmstad / "voc-labels.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "videos").symlink_to(halmstad)
    corners = []
    for folder, key in ((halmstad, "mat_boxes"), (tmp_path, "xml_boxes")):
        dataset = read_dataset(folder, groups=[])
        everything = dataset.train + dataset.selection + dataset.test
        corners.append(np.concatenate([clip.boxes["corners"] for clip in everything]))
        clips = {clip.name: clip for clip in everything}
        assert not dataset.graded
        assert names(dataset.test) == {
            n for n, c in expected["clips"].items() if c["split"] == "val"
        }
        for name, counts in expected["clips"].items():
            assert (len(clips[name].frames), len(clips[name].boxes)) == (
                counts["frames"],
                counts["boxes"],
            )
        for sample in expected["samples"]:
            boxes = clips[sample["clip"]].boxes
            got = boxes["corners"][boxes["frame"] == sample["frame"]]
            assert got == pytest.approx(np.reshape(sample[key], (-1, 4)), abs=1e-3)
    assert np.abs(corners[0] - corners[1]).max() <= 0.5 + 1e-3


def test_a_damaged_matlab_file_is_named(tiny_folder, tmp_path):
    pytest.importorskip("matio", reason="the matlab extra is not installed")
    shutil.copy(tiny_folder / VIDEO, tmp_path / "clip.mp4")
    (tmp_path / "clip_LABELS.mat").write_bytes(b"MATLAB 5.0 MAT-file" + bytes(200))
    with pytest.raises(InputError, match=r"clip_LABELS\.mat: not a MATLAB file"):
        read_dataset(tmp_path)

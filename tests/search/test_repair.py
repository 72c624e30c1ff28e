"""Repairing labels and doing without them, through the commands."""

import cv2
import numpy as np
import pytest

import fbod
from fbod.synthetic.dataset import Synthetic
from tests.searching import command, rows, summary, write_experiment

pytestmark = pytest.mark.slow
FOOTAGE = {"train_clips": 10, "val_clips": 2, "test_clips": 3, "frames": 30, "size": (128, 96)}


def share_on_objects(boxes, clips):
    truth = {str(clip.footage.path): clip.boxes for clip in clips}

    def is_on_one(path, frame, corners):
        own = truth[path]["corners"][truth[path]["frame"] == frame]
        middle = (corners[:2] + corners[2:]) / 2
        return (
            (np.abs((own[:, :2] + own[:, 2:]) / 2 - middle) < (own[:, 2:] - own[:, :2]) / 4)
            .all(1)
            .any()
        )

    return np.mean([is_on_one(*box) for box in boxes])


def test_a_search_lists_suspects_and_leaves_labels_that_can_be_trained_on(tmp_path, cli):
    folder = Synthetic(**FOOTAGE, wrong_labels=0.0).folder()
    file = write_experiment(
        tmp_path,
        data={"path": str(folder), "label_noise": {"jitter": 0.7, "drop": 0.2, "add": 0.2}},
        training={"steps": 500},
        strategies=["all-samples", "cpl-repair"],
        search={"seeds": 0, "metric": "ap"},
    )
    command(file, "--output", output := tmp_path / "search")
    assert summary(output)["best"]["label"] == "cpl-repair"
    truth = fbod.read_dataset(folder)

    def on_objects(kind):
        suspects = rows(output / "suspects.csv", kind=kind)
        assert len(suspects) > 10
        corners = np.array(
            [[row[key] for key in ("x1", "y1", "x2", "y2")] for row in suspects], float
        )
        places = [
            (row["path"], int(row["frame"]), own)
            for row, own in zip(suspects, corners, strict=True)
        ]
        return share_on_objects(places, truth.train)

    assert on_objects("missing") > 0.7
    assert on_objects("false") < 0.1
    assert on_objects("loose") < 0.4

    repaired = fbod.read_dataset(output / "repaired.csv")
    boxes = [
        (str(c.footage.path), b["frame"], b["corners"]) for c in repaired.train for b in c.objects
    ]
    assert share_on_objects(boxes, truth.train) > 0.75  # of the spoilt labels, 0.4
    for ours, theirs in zip(repaired.test, truth.test, strict=True):
        assert np.array_equal(ours.boxes["corners"], theirs.boxes["corners"])
    assert "onnxruntime" in cli("export", output / "best", "--output", "best.onnx").out


def test_bootstrap_finds_objects_without_reading_a_label(cli, tmp_path):
    folder = Synthetic(**FOOTAGE).folder()
    cli("bootstrap", folder / "videos/train", "--box", 15, "--output", "model", "--steps", 600)
    model = fbod.load_model(tmp_path / "model")
    found = model.matches(fbod.read_dataset(folder).test)
    # It finds the falling leaves too, which only a label could tell from birds.
    assert found.fdr_and_recall(0.1)[0, 1] > 0.45
    again = cli("bootstrap", folder, "--box", 12, "--output", "model", status=2)
    assert "not an empty folder" in again.err


def test_bootstrap_refuses_footage_with_no_tracks_to_follow(cli, tiny_folder, tmp_path):
    video = tiny_folder / "videos/train/train_0.mp4"
    assert "seconds of video" in cli("bootstrap", video, "--box", 12, "--output", "m", status=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stills", [False, True])
def test_a_table_finds_images_by_their_whole_paths(tmp_path, stills):
    (footage := tmp_path / "footage").mkdir()
    lines, rng = ["video,frame,x1,y1,x2,y2,split"], np.random.default_rng(0)
    for split in ("train", "val", "test"):
        for frame in range(3):
            image = footage / f"{split}_{frame}.png"
            cv2.imwrite(str(image), rng.integers(255, size=(32, 48, 3), dtype=np.uint8))
            place = f"{image},0" if stills else f"{footage / f'{split}_0.png'},{frame}"
            lines.append(f"{place},{frame},2,20,12,{split}")
    (table := tmp_path / "output/repaired.csv").parent.mkdir()
    table.write_text("\n".join(lines))
    train = fbod.read_dataset(table).train
    boxes = [(c.footage.file_of(b["frame"]).name, b["corners"][0]) for c in train for b in c.boxes]
    assert boxes == [(f"train_{frame}.png", frame) for frame in range(3)]

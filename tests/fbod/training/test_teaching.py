"""Several classes on video, going on from a model, and little footage."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import onnxruntime
import pytest
import torch

import fbod
from fbod.inference.windows import windows_of
from fbod.media.video import Video, open_writer
from fbod.models.namer import backbone_file
from strategies import make_strategy
from tests.searching import rows


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """Crosses and rings that fly through the same clips, so the scene tells nothing."""
    try:
        backbone_file()
    except fbod.InputError as error:
        pytest.skip(str(error))
    folder, rng = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    lines = ["video,frame,x1,y1,x2,y2,class,split"]
    for number, split in enumerate(["train"] * 4 + ["val", "test", "test"]):
        sky = cv2.resize(rng.integers(150, 220, (3, 4, 3), np.uint8), (96, 64))
        writer = open_writer(folder / f"{number}.mp4", 25, (96, 64))
        starts = rng.integers(10, 50, 2), rng.permutation([16, 46]) + rng.integers(-4, 5, 2)
        for frame in range(10):
            image = sky.copy()
            for name, x, y in zip(
                ("cross", "ring"), *np.add(starts, [[3 * frame], [0]]).tolist(), strict=True
            ):
                if name == "ring":
                    cv2.circle(image, (x, y), 5, (30, 30, 30), 2)
                else:
                    cv2.drawMarker(image, (x, y), (30, 30, 30), cv2.MARKER_CROSS, 10, 2)
                lines.append(f"{number}.mp4,{frame},{x - 7},{y - 7},{x + 8},{y + 8},{name},{split}")
            writer.write(image)
        writer.release()
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


@pytest.mark.slow
def test_classes_last_through_repair_evaluation_events_and_onnx(cli, shapes, tmp_path, monkeypatch):
    monkeypatch.setattr("fbod.training.naming.BOXES_A_CLASS", 20)
    dataset, strategy = fbod.read_dataset(shapes, groups=[]), make_strategy("cpl-repair")
    fbod.train(dataset, strategy=strategy, steps=150, batch_size=8).save(tmp_path / "model")
    figures = json.loads(cli("evaluate", "model", shapes, "--json").out)
    assert min(figures["ap50_by_class"][name] for name in ("cross", "ring")) > 0.7
    assert (figures["events"], figures["events_named_right"]) == (4, 1)

    cli("detect", "model", shapes / "5.mp4", "--output", "a.csv", "--events", "events")
    assert sorted(row["class"] for row in rows(tmp_path / "events/events.csv")) == ["cross", "ring"]
    cli("export", "model", "--output", "a.onnx")
    model, session = fbod.load_model(tmp_path / "model"), onnxruntime.InferenceSession("a.onnx")
    (window,) = windows_of(Video.open(shapes / "5.mp4"), model.size, model.context, [4])
    found = session.run(None, {"window": np.array([window.planes])})[0][:2]
    named = [row["class"] for row in rows(tmp_path / "a.csv", frame="4")]
    assert [model.names[int(kind)] for kind in found[:, 5]] == named
    empty = session.run(None, {"window": np.full_like([window.planes], 190)})[0]
    assert (empty[:, 4] < model.threshold).all()


def test_a_model_goes_on_from_an_earlier_one(tiny_model, tiny_dataset):
    afresh, further = (
        fbod.train(tiny_dataset, weights=folder, steps=10, batch_size=8)
        for folder in (None, tiny_model)
    )
    scores = [m.evaluate(tiny_dataset.test)["ap50"] for m in (afresh, further)]
    assert (
        scores[0] + 0.3
        < scores[1]
        > fbod.load_model(tiny_model).evaluate(tiny_dataset.test)["ap50"] - 0.15
    )
    with pytest.raises(fbod.InputError, match=r"another network\. Set model\.name to fbod-nano"):
        fbod.train(tiny_dataset, "fbod-small", weights=tiny_model)


def test_test_clips_that_the_earlier_model_has_studied_are_mentioned(
    tiny_model, tiny_folder, tmp_path, caplog
):
    for kind in ("videos", "labels"):
        for old, new in {"train": "test", "test": "train", "val": "val"}.items():
            shutil.copytree(tiny_folder / kind / old, tmp_path / kind / new)
    dataset = fbod.read_dataset(tmp_path)
    model = fbod.train(dataset, weights=tiny_model, steps=1, batch_size=8)
    assert "has learnt from 8 of the 8 test clips" in caplog.text
    assert all(model.studied.frames_of(clip.footage) for clip in dataset.test)


def test_on_little_footage_the_selection_clips_are_trained_on_too(tiny_folder, tmp_path):
    root = shutil.copytree(tiny_folder, tmp_path / "data", ignore=shutil.ignore_patterns("val"))
    dataset = fbod.read_dataset(root)
    assert dataset.is_little and not fbod.read_dataset(tiny_folder).is_little
    on_all = replace(dataset, train=dataset.train + dataset.selection, spare_selection=False)
    ours, expected = (fbod.train(each, steps=5, batch_size=8).peers for each in (dataset, on_all))
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)

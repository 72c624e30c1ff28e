"""An ignored box is neither object nor background, in training and in the metrics."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import fbod
from fbod.batching.frameset import FrameSet
from fbod.data.label_noise import LabelNoise
from fbod.evaluation.evaluate import truth_of
from fbod.evaluation.metrics import Matches
from fbod.inference.nms import DETECTION
from fbod.media.boxes import centres
from fbod.synthetic.dataset import Synthetic
from fbod.training.loader import BatchLoader
from fbod.training.scoring import score_boxes
from fbod.training.trainer import Trainer
from search.config.sections import Data
from search.store.data import SearchData
from tests.conftest import SMALL_RETINANET
from tests.fbod.evaluation.test_metrics import random_frames
from tests.fbod.training.test_training import CPU, NANO, RECIPE


def write_coco(root, frames):
    """Each frame is its boxes, as corners and whether it is a crowd. Every split gets them all."""
    for seed, split in enumerate(("train", "val", "test")):
        (root / split).mkdir(parents=True)
        images, boxes, rng = [], [], np.random.default_rng(seed)
        for number, own in enumerate(frames):
            images.append({"id": number, "file_name": f"{split}-{number:03}x.png"})
            cv2.imwrite(
                root / split / images[-1]["file_name"], rng.integers(0, 255, (64, 64, 3), "u1")
            )
            for (x1, y1, x2, y2), crowd in own:
                box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": 99, "iscrowd": int(crowd)}
                boxes.append(box | {"id": len(boxes) + 1, "image_id": number, "category_id": 1})
        labels = {"info": {}, "images": images, "annotations": boxes}
        (root / f"{split}.json").write_text(
            json.dumps(labels | {"categories": [{"id": 1, "name": "bird"}]})
        )
    return root


def matched(root, detections):
    frames = FrameSet(fbod.read_dataset(root).test, (64, 64))
    found = np.array(
        [(n, d[:4], d[4], 0) for n, own in enumerate(detections) for d in own], DETECTION
    )
    return Matches.of(found, truth_of(frames, np.arange(len(frames))))


@pytest.mark.parametrize("seed", range(12))
def test_crowds_count_as_in_pycocotools(tmp_path, seed):
    rng, frames = np.random.default_rng(seed), random_frames(seed, most_detections=12)
    labels = [
        [(box, n > 0 and rng.random() < 0.3) for n, box in enumerate(frame["boxes"])]
        + [([10, 10, 45, 45], True)] * int(rng.random() < 0.4)
        for frame in frames
    ]
    detections = [frame["detections"] for frame in frames]
    truth = COCO(write_coco(tmp_path, labels) / "test.json")
    found = [
        {"image_id": n, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
        for n, own in enumerate(detections)
        for x1, y1, x2, y2, score in own
        if score > 0.3
    ]
    judge = COCOeval(truth, truth.loadRes(found), "bbox")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    stored = Matches.from_table(matched(tmp_path, detections).table())
    figures = stored.metrics("authors")
    assert [figures[name] for name in ("ap", "ap50", "ap75")] == pytest.approx(judge.stats[:3])


def test_detections_inside_a_crowd_spoil_no_figure(tmp_path):
    write_coco(tmp_path, [[([2, 2, 12, 12], False), ([20, 20, 60, 60], True)]])
    inside = [[22 + 9 * n, 30, 28 + 9 * n, 36, 0.9] for n in range(3)]
    matches = matched(tmp_path, [[*inside, [2, 2, 12, 12, 0.8], [2, 40, 12, 50, 0.2]]])
    assert matches.metrics() == pytest.approx(
        {"ap50": 1, "ap75": 1, "ap": 1, "fdr": 0, "recall": 1}
    )
    assert matches.best_cut() == pytest.approx(0.5)


@pytest.mark.parametrize(
    "model", [NANO, fbod.ModelSpec("fbod-net"), SMALL_RETINANET], ids=lambda model: model.name
)
def test_no_model_gets_a_gradient_from_an_ignored_region(tmp_path, model):
    write_coco(tmp_path, [[([26, 26, 38, 38], False), ([8, 8, 56, 56], True)]] * 2)
    frames = FrameSet(fbod.read_dataset(tmp_path).train, (64, 64))
    recipe = fbod.Recipe(batch_size=2, augmentation="flip", epochs=1)
    trainer, seen = Trainer(frames, model, recipe, CPU), []
    stage = trainer.prior_stage(1, 0, 0)

    def keep(module, inputs, prediction):
        prediction.logits.retain_grad()
        seen.append(prediction)

    trainer.peers(1)[0].detector.register_forward_hook(keep)
    list(trainer.run(stage, recipe))
    off_centre = (centres(seen[0].boxes) - 32).abs().amax(-1).flatten()
    moved = seen[0].logits.grad.flatten() != 0
    assert not moved[(off_centre > 11) & (off_centre < 24)].any()
    assert moved[off_centre < 6].any(), "an object inside it is still learnt"
    assert moved[off_centre > 28].any(), "and so is the background around it"


def test_birds_marked_as_ignored_are_not_unlearnt(tiny_dataset, tiny_frames):
    recipe, flagged = replace(RECIPE, crop=None, augmentation="flip"), []
    for clip in tiny_dataset.train:
        boxes = clip.boxes.copy()
        boxes["ignored"] = boxes["frame"] % 4 > 0
        flagged.append(replace(clip, boxes=boxes))

    def confidence_in_them(training):
        trainer = Trainer(FrameSet(training, tiny_frames.size), NANO, recipe, CPU)
        list(trainer.run(trainer.prior_stage(12, 0, 0), recipe))
        confidence = score_boxes(trainer.peers(1), tiny_frames, None)[0, 0]
        return confidence[tiny_frames.labels["frame"] % 4 > 0].mean()

    deleted = [replace(clip, boxes=clip.boxes[~clip.boxes["ignored"]]) for clip in flagged]
    assert confidence_in_them(flagged) > 1.5 * confidence_in_them(deleted)


@pytest.mark.parametrize("augmentation", ["upright", "rich", "paper"])
@pytest.mark.parametrize("crop", [None, 32])
def test_an_ignored_box_moves_with_the_picture_as_a_labelled_one_does(
    tiny_dataset, augmentation, crop
):
    clip = tiny_dataset.train[0]
    twins = np.repeat(clip.boxes, 2)
    twins["ignored"][1::2] = True
    frames = FrameSet([replace(clip, boxes=twins)], (96, 64))
    recipe = replace(RECIPE, augmentation=augmentation, crop=crop)
    for seed in range(5):
        for batch, _ in BatchLoader(frames, recipe, NANO.meta_model().context, CPU).epoch(seed):
            assert batch.valid.any()
            assert torch.equal(batch.boxes[batch.ignored], batch.boxes[batch.valid])


def test_label_noise_and_older_searches_see_the_same_objects_as_before(tmp_path):
    write_coco(tmp_path, [[([20, 20, 60, 60], True), ([2, 2, 12, 12], False)]] * 9)
    data = Data(tmp_path, label_noise=LabelNoise(0.5, 0.3, 0.3))
    new, old = (SearchData.read(data, first_format=version).dataset for version in (4, 3))
    assert [c.objects["corners"].tolist() for c in new.train] == [
        c.boxes["corners"].tolist() for c in old.train
    ]
    assert [sum(c.boxes["crowd"].sum() for c in d.train + d.test) for d in (new, old)] == [18, 0]


def test_ten_new_clips_are_all_tested_on(cli, tiny_model, tmp_path):
    new = Synthetic(10, 1, 1, frames=4, size=(96, 64), seed=5).folder()
    for kind in ("videos", "labels"):
        shutil.copytree(new / kind / "train", tmp_path / "new" / kind / "train")
    assert len(json.loads(cli("evaluate", tiny_model, "new", "--json").out)["clips"]) == 10

    (shutil.copytree(tiny_model, tmp_path / "unknown") / "labelled.json").unlink()
    assert "no record of what it was trained on" in cli("evaluate", "unknown", "new").out


def test_without_any_box_ap_and_recall_are_undefined(cli, tiny_model, tmp_path):
    write_coco(tmp_path / "empty", [[]] * 2)
    figures = json.loads(cli("evaluate", tiny_model, "empty", "--json").out)
    assert [figures[key] for key in ("ap50", "ap", "recall", "recall_at_threshold")] == [None] * 4
    assert figures["false_alarms_per_frame"] >= 0
    assert "undefined" in cli("evaluate", tiny_model, "empty").out

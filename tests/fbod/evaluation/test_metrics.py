import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from fbod.evaluation.metrics import Matches, Truth
from fbod.inference.nms import DETECTION
from tests.conftest import near, reference

METRICS = reference("pacing")["metrics"]


def matches_of(frames, frames_per_clip=1000, shift=(0, 0, 0, 0), cut=0.0, classes=1):
    def column(key):
        return np.array([v for f in frames for v in f.get(key, [0] * len(f["boxes"]))], int)

    found = [
        (n, np.add(d[:4], shift), d[4], d[5] if len(d) > 5 else 0)
        for n, f in enumerate(frames)
        for d in f["detections"]
        if d[4] > cut
    ]
    windows = np.arange(len(frames))
    truth = Truth(
        windows // frames_per_clip,
        windows % frames_per_clip,
        windows.repeat([len(frame["boxes"]) for frame in frames]),
        np.reshape([box for frame in frames for box in frame["boxes"]], (-1, 4)) + shift,
        column("difficult"),
        column("classes"),
        column("ignored") > 0,
        column("crowd") > 0,
        classes,
    )
    return Matches.of(np.array(found, DETECTION), truth)


def random_frames(seed, count=12, most_detections=8):
    """Crowded frames in whole pixels, so that boxes are contested and overlaps and scores tie."""
    rng, frames = np.random.default_rng(seed), []
    for number in range(count):
        low = rng.integers(0, 30, (rng.integers(number == 0, 6), 2))
        boxes = np.hstack([low, low + rng.integers(10, 20, low.shape)])
        near_ones = np.vstack([boxes, [50, 50, 60, 60]])[
            rng.integers(len(boxes) + 1, size=rng.integers(most_detections))
        ]
        corners = near_ones + rng.integers(-3, 4, near_ones.shape)
        detections = np.column_stack([corners, rng.integers(1, 64, len(corners)) / 64])
        frames.append({"boxes": boxes.tolist(), "detections": detections.tolist()})
    return frames


def pycocotools_metrics(frames, cut):
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))

    def record(image, box):
        width, height = box[2] - box[0], box[3] - box[1]
        return {
            "image_id": image,
            "category_id": 1,
            "bbox": [*box[:2], width, height],
            "area": width * height,
        }

    boxes = [record(n, box) for n, frame in enumerate(frames) for box in frame["boxes"]]
    truth = coco.COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": n} for n in range(len(frames))],
        "categories": [{"id": 1}],
        "annotations": [box | {"id": n + 1, "iscrowd": 0} for n, box in enumerate(boxes)],
    }
    truth.createIndex()
    found = [
        record(n, d) | {"score": d[4]}
        for n, f in enumerate(frames)
        for d in f["detections"]
        if d[4] > cut
    ]
    evaluation = cocoeval.COCOeval(truth, truth.loadRes(found), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return dict(zip(("ap", "ap50", "ap75"), evaluation.stats[:3], strict=True))


def plain_voc(frames, threshold):
    """Return, by falling score, each detection's score and whether it is true."""

    def iou(a, b):
        shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(
            0, min(a[3], b[3]) - max(a[1], b[1])
        )
        return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)

    taken, verdicts = set(), []
    for number, found in sorted(
        ((n, d) for n, f in enumerate(frames) for d in f["detections"]), key=lambda x: -x[1][4]
    ):
        overlaps = [iou(found, box) for box in frames[number]["boxes"]] or [0]
        true = max(overlaps) > threshold and (number, np.argmax(overlaps)) not in taken
        taken |= {(number, np.argmax(overlaps))} if true else set()
        verdicts.append((found[4], true))
    return np.array(verdicts).T


@pytest.mark.parametrize("expected", METRICS["ap"])
def test_ap_matches_the_reference(expected):
    cut = expected["score_cut"]
    voc = matches_of(METRICS["frames"], shift=(-1, -1, 0, 0), cut=cut)
    assert voc.metrics()["ap50"] == near(expected["voc07_ap50"])
    coco = matches_of(METRICS["frames"])
    got = coco.metrics("authors" if cut else "standard")
    assert [got["ap75"], got["ap"]] == near([expected["coco_ap75"], expected["coco_ap"]])
    # Raising the scores moves the authors' cut to the one wanted.
    coco.records["score"] += 0.3 - cut
    assert coco.metrics("authors")["ap50"] == near(expected["coco_ap50"])


def test_fdr_and_recall_match_the_reference():
    matches, expected = matches_of(METRICS["frames"], shift=(-1, -1, 0, 0)), METRICS["fdr"]
    confident = matches.records[matches.records["score"] > expected["score_cut"]]
    assert len(confident) == expected["n_detections"]
    assert (confident["found_grade"] < 0).sum() == expected["n_false"]
    assert matches.metrics()["fdr"] == near(expected["fdr"])
    assert list(matches.recall_by_grade().values()) == near(expected["recall_by_difficulty"])


@pytest.mark.parametrize("seed", range(25))
def test_ap_agrees_with_pycocotools(seed):
    frames = random_frames(seed, most_detections=160 if seed % 5 == 0 else 8)
    matches = matches_of(frames)
    authors, standard = matches.metrics("authors"), matches.metrics("standard")
    for name, expected in pycocotools_metrics(frames, cut=0.3).items():
        assert authors[name] == pytest.approx(expected, abs=1e-9)
    expected = pycocotools_metrics(frames, cut=0)
    assert [standard["ap75"], standard["ap"]] == pytest.approx([expected["ap75"], expected["ap"]])


@pytest.mark.parametrize("seed", range(25))
def test_voc_ap_and_fdr_agree_with_a_plain_version(seed):
    frames = random_frames(seed)
    got, total = matches_of(frames).metrics(), sum(len(frame["boxes"]) for frame in frames)
    true = plain_voc(frames, 0.5)[1].cumsum()
    precision = true / np.arange(1, len(true) + 1)
    eleven = [precision[true * 10 >= tenths * total].max(initial=0) for tenths in range(11)]
    assert got["ap50"] == pytest.approx(np.mean(eleven))
    scores, loose = plain_voc(frames, 0.2)
    assert got["fdr"] == pytest.approx(1 - loose[scores > 0.3].mean())
    assert got["recall"] == pytest.approx(loose[scores > 0.3].sum() / total)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("metric", ["ap50", "ap75", "ap", "fdr", "recall"])
def test_counting_a_clip_twice_equals_having_it_twice(seed, metric):
    frames, repeats = random_frames(seed), [2, 0, 1, 3]
    for number, detection in enumerate(d for frame in frames for d in frame["detections"]):
        detection[4] += number / 8192  # tied scores would be ordered by frame
    copies = [f for clip, n in enumerate(repeats) for f in frames[3 * clip : 3 * clip + 3] * n]
    weighted = matches_of(frames, frames_per_clip=3).metric(
        metric, "standard", np.array([repeats], float)
    )
    assert weighted.item() == pytest.approx(matches_of(copies).metrics()[metric])


def test_no_detections_score_zero():
    matches = matches_of([{"boxes": [[0, 0, 5, 5]], "detections": []}])
    assert set(Matches.from_table(matches.table()).metrics().values()) == {0}


def test_the_cut_for_a_recall_is_the_highest_that_reaches_it():
    matches = matches_of(METRICS["frames"])
    cut = matches.cut_for_recall(3 / 7)
    assert matches.fdr_and_recall(cut)[0, 1] == pytest.approx(3 / 7)
    assert matches.fdr_and_recall(cut + 1e-4)[0, 1] < 3 / 7


def slow_voc_map(frames, classes):
    """VOC 2007's evaluation, as its development kit describes it."""
    aps = []
    for kind in range(classes):
        boxes = {
            (n, k): (box, ignored)
            for n, f in enumerate(frames)
            for k, (box, own, ignored) in enumerate(
                zip(f["boxes"], f["classes"], f["ignored"], strict=True)
            )
            if own == kind
        }
        found = [
            (d[4], n, d[:4]) for n, f in enumerate(frames) for d in f["detections"] if d[5] == kind
        ]
        taken, hits = set(), []
        for _, n, box in sorted(found, reverse=True):
            near = {
                k: box_iou(torch.tensor([box]), torch.tensor([b])).item()
                for k, (b, _) in boxes.items()
                if k[0] == n
            }
            best = max(near, key=near.get, default=None)
            if best is None or near[best] <= 0.5:
                hits.append(False)
            elif not boxes[best][1]:
                hits.append(best not in taken)
                taken.add(best)
        if wanted := sum(not ignored for _, ignored in boxes.values()):
            true = np.cumsum(hits)
            precision, recall = true / np.arange(1, len(hits) + 1), true / wanted
            aps.append(np.mean([precision[recall >= n / 10].max(initial=0) for n in range(11)]))
    return np.mean(aps)


@pytest.mark.parametrize("seed", range(10))
def test_several_classes_and_difficult_boxes_follow_vocs_rules(seed):
    rng, frames = np.random.default_rng(seed), random_frames(seed)
    for frame in frames:
        frame["classes"] = rng.integers(0, 2, len(frame["boxes"])).tolist()
        frame["ignored"] = (rng.random(len(frame["boxes"])) < 0.3).tolist()
        frame["detections"] = [
            [*(d[:4] + rng.normal(0, 0.01, 4)).tolist(), rng.random(), rng.integers(3)]
            for d in frame["detections"]
        ]
    matches = matches_of(frames, frames_per_clip=4, classes=3)
    assert matches.metrics()["ap50"] == pytest.approx(slow_voc_map(frames, 3))
    resampled = matches.metric("ap50", "standard", np.array([[1.0, 0, 1]]))
    assert resampled.item() == pytest.approx(slow_voc_map(frames[:4] + frames[8:], 3))

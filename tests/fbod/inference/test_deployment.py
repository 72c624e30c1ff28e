"""From a model folder to detections: `detect`, `evaluate`, `export` and the Python interface."""

import functools
import http.server
import json
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import fbod
from fbod.batching.frameset import FrameSet
from fbod.inference.windows import windows_of
from fbod.media.context import TemporalContext
from fbod.media.letterbox import Letterbox
from fbod.media.video import Video, open_writer
from fbod.synthetic.dataset import Synthetic
from tests.conftest import ROOT, SMALL_RETINANET, TINY, shown
from tests.label_writers import Reel
from tests.searching import rows

CORNERS = ("x1", "y1", "x2", "y2")


@pytest.fixture(scope="module")
def larger():
    """Footage that has to be scaled and padded to fit the model."""
    return Synthetic(2, 1, 6, frames=12, size=(120, 64), seed=3).folder()


@pytest.fixture
def video(larger):
    return larger / "videos/test/test_0.mp4"


def coco_ap50(clips, found):
    """Return pycocotools' AP50, with VOC's eleven points."""
    numbers = {(c.footage.path.name, int(f)): 0 for c in clips for f in c.frames}
    numbers = {key: number for number, key in enumerate(numbers)}

    def box(name, frame, x1, y1, x2, y2):
        sides = [x1, y1, x2 - x1, y2 - y1]
        return {"image_id": numbers[name, int(frame)], "category_id": 1, "bbox": sides, "area": 1}

    labels = [box(c.footage.path.name, b["frame"], *b["corners"]) for c in clips for b in c.boxes]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": number} for number in numbers.values()],
        "categories": [{"id": 1}],
        "annotations": [label | {"id": n, "iscrowd": 0} for n, label in enumerate(labels, 1)],
    }
    truth.createIndex()
    detections = [
        box(Path(r["path"]).name, r["frame"], *(float(r[k]) for k in CORNERS))
        | {"score": float(r["score"])}
        for r in found
    ]
    judge = COCOeval(truth, truth.loadRes(detections), "bbox")
    judge.params.recThrs, judge.params.maxDets = np.arange(11) / 10, [1, 10, 300]
    judge.evaluate()
    judge.accumulate()
    return judge.eval["precision"][0, :, 0, 0, -1].mean()


def test_detects_table_gives_evaluates_figures(cli, tiny_model, larger, tmp_path):
    figures = json.loads(cli("evaluate", tiny_model, larger, "--json").out)
    cli("detect", tiny_model, larger / "videos/test", "--output", "all.csv", "--confidence", 0.01)
    cli("detect", tiny_model, larger / "videos/test", "--output", "sure.csv")
    found, sure, clips = (
        rows(tmp_path / "all.csv"),
        rows(tmp_path / "sure.csv"),
        fbod.read_dataset(larger).test,
    )
    assert list(found[0]) == ["path", "frame", *CORNERS, "score", "class", "event"]
    assert {row["frame"] for row in found} == set(map(str, range(12)))
    assert {row["class"] for row in found} == {"bird"}
    assert 0.3 < figures["ap50"] == pytest.approx(coco_ap50(clips, found), abs=0.01)

    above = [row for row in found if float(row["score"]) > figures["threshold"]]
    assert [row | {"event": ""} for row in sure] == [row | {"event": ""} for row in above]
    true = figures["recall_at_threshold"] * sum(len(clip.boxes) for clip in clips)
    assert figures["false_alarms_per_hour"] == pytest.approx((len(sure) - true) / (72 / 25 / 3600))
    by_size = figures["recall_by_size"].values()
    assert min(by_size) <= figures["recall_at_threshold"] <= max(by_size)


def test_the_threshold_has_nearly_the_best_f1_on_the_selection_clips(tiny_model, tiny_dataset):
    model = fbod.load_model(tiny_model)
    matches = model.matches(tiny_dataset.selection)

    def f1(cut):
        fdr, recall = matches.fdr_and_recall(cut)[0]
        return 2 * (1 - fdr) * recall / (1 - fdr + recall)

    assert f1(model.threshold) > max(map(f1, [0, *matches.records["score"]])) - 0.05


@pytest.mark.parametrize(
    "context", [TemporalContext(2, True), TemporalContext(2, False), TemporalContext(0, True)]
)
@pytest.mark.parametrize("wanted", [None, [0, 1, 7, 11]])
def test_a_stream_shows_the_windows_that_training_does(larger, context, wanted):
    (clip, *_) = fbod.read_dataset(larger).test
    frames = FrameSet([clip], TINY["size"])
    cached = shown(frames, wanted, context)
    streamed = [window.planes for window in windows_of(clip.footage, TINY["size"], context, wanted)]
    assert np.array_equal(streamed, cached)


def test_the_other_outputs_hold_the_same_detections(cli, tiny_model, video, tmp_path):
    outputs = ["--coco", "a.json", "--annotated", "a.mp4", "--events", "events"]
    cli("detect", tiny_model, video, "--output", "a.csv", *outputs)
    found, coco = rows(tmp_path / "a.csv"), COCO(tmp_path / "a.json")
    assert len(coco.imgs) == len(Video.open(tmp_path / "a.mp4")) == 12
    assert [(a["image_id"] - 1, a["bbox"][0]) for a in coco.anns.values()] == [
        (int(row["frame"]), float(row["x1"])) for row in found
    ]
    events = rows(tmp_path / "events/events.csv")
    assert 0 < sum(int(event["sightings"]) for event in events) <= len(found)
    assert cv2.imread(str(tmp_path / "events" / events[0]["thumbnail"])).shape == (128, 128, 3)


def test_tiles_find_what_shrinking_loses_and_find_it_once(tiny_model):
    footage = Synthetic(1, 1, 1, frames=5, size=(700, 420), birds=40, seed=1).folder()
    model, (clip,) = fbod.load_model(tiny_model), fbod.read_dataset(footage).test
    shrunk, tiled = (list(model.detect(clip.footage.path, tiled=each))[2] for each in (False, True))
    whole = list(replace(model, size=(704, 448)).detect(clip.footage.path))[2]
    birds = clip.boxes["corners"][clip.boxes["frame"] == 2]

    def sightings(found):
        return (np.abs(birds[:, None] - found.boxes).max(-1) < 5).sum(1)

    assert sightings(shrunk).sum() == 0
    assert sightings(tiled).max() == 1
    by_default = list(model.detect(clip.footage.path))[2]
    assert sightings(by_default).sum() >= sightings(tiled).sum() - 1
    assert sightings(tiled).sum() >= max(len(birds) / 2, sightings(whole).sum() - 2)


def test_extracted_frames_are_seen_as_a_clip(tiny_model, video, tmp_path):
    for frame, _, image in Video.open(video).play():
        cv2.imwrite(str(tmp_path / f"frame {frame}.PNG"), image)
    model = fbod.load_model(tiny_model)
    for image, frame in zip(model.detect(tmp_path), model.detect(video), strict=True):
        assert image.path == str(tmp_path / f"frame {frame.frame}.PNG")
        assert np.array_equal(image.boxes, frame.boxes)


def test_a_live_stream_gives_the_files_detections_and_keeps_its_password(
    cli, tiny_model, video, tmp_path
):
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0),
        functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path),
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        writer = cv2.VideoWriter(
            str(tmp_path / "camera.mkv"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (120, 64)
        )
        for *_, image in Video.open(video).play():
            writer.write(image)
        writer.release()
        address = f"http://admin:hunter2@127.0.0.1:{server.server_port}"
        cli("detect", tiny_model, f"{address}/camera.mkv", "--output", "live.csv")
        refusal = cli("detect", tiny_model, f"{address}/none", "--output", "x.csv", status=2).err
        server.shutdown()
    cli("detect", tiny_model, "camera.mkv", "--output", "file.csv")
    live, file = (
        [(r["frame"], r["x1"]) for r in rows(tmp_path / n)] for n in ("live.csv", "file.csv")
    )
    assert live == file != []
    assert "hunter2" not in refusal + (tmp_path / "live.csv").read_text()


@pytest.mark.parametrize(
    ("ending", "cause"), [("avi", "is damaged or cut short"), ("mp4", "cannot be read")]
)
def test_a_truncated_video_is_named(cli, tiny_model, tmp_path, ending, cause):
    path = tmp_path / f"cut.{ending}"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, (96, 64))
    for image in Reel("", "", (96, 64), [[]] * 100).images():
        writer.write(image)
    writer.release()
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert (
        f"cut.{ending}: {cause}"
        in cli("detect", tiny_model, path, "--output", "a.csv", status=2).err
    )


def test_nothing_but_an_earlier_output_is_overwritten(cli, tiny_model, video, tmp_path):
    own = Path(shutil.copy(video, tmp_path))
    (tmp_path / "labels.csv").write_text("video,frame,x1,y1,x2,y2\n")
    cli("detect", tiny_model, own, "--output", "labels.csv", status=2)
    cli("detect", tiny_model, own, "--output", "a.csv", "--annotated", own, status=2)
    assert own.read_bytes() == video.read_bytes()
    assert (tmp_path / "labels.csv").read_text() == "video,frame,x1,y1,x2,y2\n"
    for _ in range(2):
        cli("detect", tiny_model, own, "--output", "a.csv", "--coco", "a.json")


def test_the_onnx_file_with_the_documented_preprocessing_gives_detects_boxes(
    cli, tiny_model, video, tmp_path
):
    assert "within" in cli("export", tiny_model, "--output", "detector.onnx").out
    page = (ROOT / "docs/deployment.md").read_text()
    (code,) = (
        b.partition("```")[0] for b in page.split("```python\n") if b.startswith("import json")
    )
    shutil.copy(video, tmp_path / "clip.mp4")
    exec(code, names := {})
    found = list(fbod.load_model(tiny_model).detect(video))[2]
    assert len(found.boxes)
    assert names["boxes"] == pytest.approx(found.boxes, abs=0.05)
    assert b"/fbod/" not in (tmp_path / "detector.onnx").read_bytes()


def test_a_retinanet_of_several_classes_exports_with_its_nms(cli, video, tmp_path):
    weights = SMALL_RETINANET.build(classes=3).state_dict()
    weights["classifiers.0.out.weight"] *= 30
    model = fbod.TrainedModel(SMALL_RETINANET, (128, 64), [weights], names=list("abc"))
    model.save(tmp_path / "model")
    cli("export", "model", "--output", "a.onnx")
    found = next(model.detect(video, confidence=0.01))
    window = Letterbox((120, 64), (128, 64)).planes(found.image)[None, None]
    detections = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"window": window})[0]
    assert len(set(found.classes)) > 1
    assert detections[:, 4] == pytest.approx(found.scores, abs=1e-4)
    assert ["abc"[int(kind)] for kind in detections[:20, 5]] == found.classes[:20]


def test_three_lines_of_python_need_no_search_stack(tiny_model, video):
    code = (
        "import sys, fbod\n"
        f"for found in fbod.load_model({str(tiny_model)!r}).detect({str(video)!r}):\n"
        "    print(found.frame, len(found.boxes))\n"
        "assert not {'ray', 'mlflow', 'optuna', 'search'} & sys.modules.keys()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert len(done.stdout.splitlines()) == 12


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


@pytest.mark.parametrize(
    "change",
    [
        None,
        {"options": {"width": 10**6}},
        {"size": [10**6, 32]},
        {"detecting_peer": 4},
        {"names": []},
    ],
)
def test_a_model_folder_runs_no_code_and_cannot_ask_for_anything(
    cli, tiny_model, video, tmp_path, change
):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "fbod.py").write_text("open('sprung', 'w')")
    if change:
        stored = json.loads((folder / "model.json").read_text())
        (folder / "model.json").write_text(json.dumps(stored | change))
    else:
        torch.save(Trap(), folder / "peer-0.safetensors")
    assert "damaged" in cli("detect", folder, video, "--output", "a.csv", status=2).err
    assert not (tmp_path / "sprung").exists()


def test_pycocotools_takes_the_results(cli, tiny_model, video, tmp_path):
    cli("detect", tiny_model, video, "--output", "a.csv", "--coco", "a.json")
    results = COCO(tmp_path / "a.json").loadRes(str(tmp_path / "a.results.json"))
    assert len(results.anns) == len(rows(tmp_path / "a.csv")) > 0


def test_more_pixels_of_the_same_view_lose_nothing_to_tiles(tiny_model, video, tmp_path):
    model, writer = fbod.load_model(tiny_model), open_writer(tmp_path / "large.mp4", 25, (384, 256))
    for *_, image in Video.open(video).play():
        writer.write(cv2.resize(image, (384, 256)))
    writer.release()
    whole, both = (list(model.detect(tmp_path / "large.mp4", tiled=each)) for each in (False, None))
    pairs = [(box, b.boxes) for a, b in zip(whole, both, strict=True) for box in a.boxes]
    assert (
        pairs
        and np.mean([np.abs(own - box).max(1).min(initial=99) < 4 for box, own in pairs]) > 0.9
    )

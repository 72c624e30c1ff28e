"""The short cuts of `detect`, against the long way."""

import math
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.ndimage import center_of_mass
from torchvision.ops import batched_nms

import fbod
from fbod.diagnostics import Diagnostics
from fbod.inference.nms import survivors
from fbod.inference.onnx_runtime import in_onnxruntime
from fbod.inference.skimming import skimmed, stretches
from fbod.inference.windows import FrameWindow
from fbod.inference.writers import settling
from fbod.media.footage import Images
from fbod.media.letterbox import Letterbox
from fbod.media.live import Stream
from fbod.media.video import Video
from fbod.models.compact import CompactNet, FbodNano
from fbod.synthetic.dataset import Synthetic
from fbod.synthetic.scenes import Scene
from tests.fbod.media.test_live_streams import as_mjpeg, serving
from tests.searching import rows

SIZE = (640, 480)


def spots_in(plane):
    """A stand-in for a network: each lit pixel is an object."""
    points = np.argwhere(plane[0])[:, ::-1]
    return np.float32([[*(p - 5), *(p + 5), 0.9, 0, 0] for p in points]).reshape(-1, 7)


def windows_with(points, source):
    for frame, own in enumerate(points):
        plane = np.zeros((1, *SIZE[::-1]), np.uint8)
        plane[0, own[:, 1], own[:, 0]] = 1
        yield FrameWindow(source, frame, frame / 30, None, Letterbox(SIZE, SIZE), [plane])


@pytest.mark.parametrize(("speed", "count"), [(3, 1), (10, 4), (45, 1), (3, 100)])
def test_objects_are_found_in_every_frame_however_fast_or_many(speed, count):
    rng, wholes = np.random.default_rng(speed), []
    starts, velocities = rng.integers(0, SIZE, (count, 2)), rng.choice([-speed, speed], (count, 2))
    points = [(starts + frame * velocities) % SIZE for frame in range(24)]

    def whole(window):
        wholes.append(window.frame)
        return spots_in(window.planes[0])

    def in_crops(crops):
        spots = [spots_in(crop[0]) for crop in crops]
        return np.array([np.pad(own, [(0, count - len(own)), (0, 0)]) for own in spots])

    for stretch in stretches(windows_with(points, Video(Path("a"), SIZE, 30.0))):
        found = skimmed(stretch, whole, in_crops, 0.5)
        for window, own in zip(stretch, found, strict=True):
            assert set(map(tuple, own[:, :2] + 5)) == set(map(tuple, points[window.frame]))
    assert len(wholes) < 10 if (speed, count) in ((3, 1), (10, 4)) else len(wholes) == 24


def test_images_are_all_searched_whole():
    windows = windows_with([np.zeros((0, 2), int)] * 6, Images(Path("a"), SIZE, {}))
    assert list(map(len, stretches(windows))) == [1] * 6


def test_a_real_network_finds_nearly_the_same_either_way(tiny_model):
    footage = Synthetic(1, 1, 1, frames=20, size=(384, 256), birds=4).folder()
    model = replace(fbod.load_model(tiny_model), size=(384, 256))
    quick, slow = (
        list(model.detect(footage / "videos/test/test_0.mp4", thorough=each))
        for each in (False, True)
    )
    for ours, theirs in ((quick, slow), (slow, quick)):
        pairs = [(box, b.boxes) for a, b in zip(ours, theirs, strict=True) for box in a.boxes]
        assert len(pairs) > 20
        assert np.mean([np.abs(own - box).max(1).min(initial=99) < 1 for box, own in pairs]) > 0.85


def test_a_plug_ins_network_is_not_shown_crops_that_it_may_not_take(tiny_model, monkeypatch):
    model = replace(fbod.load_model(tiny_model), size=(384, 256))
    assert model.pipeline().skims
    monkeypatch.delattr(CompactNet, "small_crops")
    assert not model.pipeline().skims


@pytest.mark.parametrize("averaged", [False, True])
def test_onnxruntime_gives_pytorchs_candidates(tiny_model, averaged):
    model = fbod.load_model(tiny_model)
    model = replace(model, size=(384, 256), peers=model.peers[:1] * 2, averaged=averaged)
    scene = Scene(model.size, 4, np.random.default_rng(0))
    planes = [Letterbox(model.size, model.size).planes(scene.render(n)[0]) for n in range(5)]
    runner, windows = model.pipeline().runner, torch.as_tensor(np.array([planes]))
    assert runner.exported
    ours, theirs = (
        each.candidates(windows)[:, :4] for each in (runner, model.runner(runner.device))
    )
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


def test_a_network_that_tracing_would_falsify_stays_with_pytorch():
    class ByBatch(FbodNano):
        def forward(self, inputs):
            prediction = super().forward(inputs)
            return prediction._replace(logits=prediction.logits + len(inputs))

    for detector, survives in ((FbodNano(), True), (ByBatch(), False)):
        detector.fit_heads(1, 1)
        detector.eval().freeze()
        assert bool(in_onnxruntime(detector)) == survives


@pytest.mark.parametrize("source", [(1920, 1080), (1281, 721), (3840, 2160)])
def test_shrinking_loses_no_speck_and_moves_none(source):
    fit = Letterbox(source, (320, 256))
    side = math.ceil(1 / fit.scale)
    for x, y in np.random.default_rng(0).integers(50, 600, (12, 2)):
        image = np.zeros((*source[::-1], 3), np.uint8)
        image[y : y + side, x : x + side] = 255
        x1, y1, x2, y2 = fit.picture
        shown = fit.planes(image)[0, y1:y2, x1:x2].astype(float)
        assert shown.sum() == pytest.approx(255 * (side * fit.scale) ** 2, rel=0.5)
        middle = (np.array([y, x]) + side / 2) * fit.scale - 0.5
        assert center_of_mass(shown) == pytest.approx(middle, abs=0.3)


@pytest.mark.parametrize("classifiers", [1, 2])
def test_a_frozen_network_predicts_as_it_did(classifiers):
    detector = fbod.ModelSpec("fbod-nano").build(0, 1, classifiers)
    windows = torch.randint(
        256, (2, 5, 3, 64, 96), generator=torch.Generator().manual_seed(0)
    ).byte()
    detector(detector.encode(windows))  # which moves BatchNorm's statistics
    detector.eval().head.weight.data *= 100
    before = detector(detector.encode(windows))
    detector.freeze()
    torch.testing.assert_close(
        detector(detector.encode(windows))[:3], before[:3], atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize("seed", range(5))
def test_suppression_is_torchvisions(seed):
    drawn = torch.rand(200, 6, generator=torch.Generator().manual_seed(seed))
    starts, scores, classes = 60 * drawn[:, :2] - 20, 0.02 + drawn[:, 4], (3 * drawn[:, 5]).floor()
    boxes = torch.cat([starts, starts + 5 + 20 * drawn[:, 2:4]], 1)
    kept = survivors(torch.column_stack([boxes, scores, classes])[None], 0.3)[0].nonzero()[:, 0]
    assert kept.tolist() == sorted(batched_nms(boxes + 20, scores, classes, 0.3).tolist())


def test_cameras_are_watched_side_by_side(cli, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr("fbod.media.live.REJOIN_SECONDS", 0.1)
    videos = sorted(Synthetic(2, 1, 1, frames=30, size=(96, 64)).folder().glob("videos/train/*"))
    streams = [as_mjpeg([frame.image for frame in Video.open(each).play()]) for each in videos]

    def watched(name, *own):
        with ExitStack() as stack:
            addresses = [stack.enter_context(serving(stream)) for stream in own]
            cli(
                "detect",
                tiny_model,
                *addresses,
                "--output",
                f"{name}.csv",
                "--events",
                name,
                status=2,
            )
        found, events = rows(tmp_path / f"{name}.csv"), rows(tmp_path / name / "events.csv")
        return [
            (
                [(r["frame"], r["x1"]) for r in found if r["path"].endswith(address[-13:])],
                [e["sightings"] for e in events if e["path"].endswith(address[-13:])],
            )
            for address in addresses
        ]

    together = watched("both", *streams)
    assert together == watched("first", streams[0]) + watched("second", streams[1])
    assert all(events for _, events in together)
    mixed = cli(
        "detect", tiny_model, videos[0], "rtsp://127.0.0.1:1/a", "--output", "a.csv", status=2
    )
    assert "either files or streams" in mixed.err


def test_a_dead_cameras_last_rows_and_events_are_written_while_others_go_on(
    tiny_model, monkeypatch
):
    monkeypatch.setattr("fbod.media.live.REJOIN_SECONDS", 0.1)
    video = Synthetic(1, 1, 1, frames=30, size=(96, 64)).folder() / "videos/test/test_0.mp4"
    stream, model = (
        as_mjpeg([f.image for f in Video.open(video).play()]),
        fbod.load_model(tiny_model),
    )
    passed = []
    with serving(stream) as dying, serving(stream * 300) as lasting:
        sources = [Stream.open(dying), Stream.open(lasting)]
        watched = model.pipeline().in_sources(sources, Diagnostics())
        with closing(watched), settling([passed.append], 1.0) as take:
            for found in watched:
                take(found)
                if sum(each.source is sources[0] for each in passed) == 30:
                    break
            else:
                pytest.fail("its last frames were held to the end")
    tracks = {track for each in passed if each.source is sources[0] for track in each.tracks}
    assert tracks
    assert all(track.over for track in tracks)

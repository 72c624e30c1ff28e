"""The short cuts of `detect`, against the long way."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

import fbod
from fbod.inference.nms import survivors
from fbod.inference.skimming import skimmed, stretches
from fbod.inference.windows import FrameWindow
from fbod.media.footage import Images
from fbod.media.letterbox import Letterbox
from fbod.media.video import Video
from fbod.synthetic.dataset import Synthetic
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

    for stretch in stretches(windows_with(points, Video(Path("a"), SIZE, 30.0)), False):
        found = skimmed(stretch, whole, lambda crops: [spots_in(c[0]) for c in crops], 0.5)
        for window, own in zip(stretch, found, strict=True):
            assert set(map(tuple, own[:, :2] + 5)) == set(map(tuple, points[window.frame]))
    assert len(wholes) < 10 if (speed, count) in ((3, 1), (10, 4)) else len(wholes) == 24


def test_images_are_all_searched_whole():
    windows = windows_with([np.zeros((0, 2), int)] * 6, Images(Path("a"), SIZE, {}))
    assert list(map(len, stretches(windows, False))) == [1] * 6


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

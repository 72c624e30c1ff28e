"""Tracks, which of them are events, and what is written of them."""

import json
import time
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

import fbod
from fbod.batching.frameset import FrameSet
from fbod.evaluation.event_figures import event_figures
from fbod.inference.following import ended_events, followed
from fbod.inference.nms import DETECTION
from fbod.inference.windows import FrameWindow
from fbod.labels.clip import BOX, Clip
from fbod.media.context import TemporalContext
from fbod.media.video import Video, open_writer
from fbod.synthetic.dataset import Synthetic
from tests.fbod.media.test_live_streams import as_mjpeg, serving
from tests.searching import rows

NO_NAMER = SimpleNamespace(namer=None, detector=SimpleNamespace(context=TemporalContext(0, True)))


def at(points, window=0):
    return np.array(
        [(window, (x - 10, y - 10, x + 10, y + 10), 0.5, 0) for x, y in points], DETECTION
    )


def events_in(scenes):
    """Each scene is an image and the points that are detected in it."""
    source = Video(Path("a"), (320, 200), 25.0)
    frames = (
        (FrameWindow(source, frame, frame / 25, image, None, []), at(points))
        for frame, (image, points) in enumerate(scenes)
    )
    return list(ended_events(followed(frames, NO_NAMER, ["bird"])))


@pytest.fixture(scope="module")
def video():
    return Synthetic(1, 1, 1, frames=40, size=(96, 64)).folder() / "videos/test/test_0.mp4"


def test_events_follow_objects_that_cross_and_bridge_short_gaps():
    def points(frame):
        crossing = [(6 * frame, 50), (180 - 6 * frame, 56)] if frame < 30 and frame != 9 else []
        return crossing + [(20, 150)] * (frame in (3, 40, 41, 42, 45))

    events = events_in((np.zeros((200, 320, 3), np.uint8), points(frame)) for frame in range(60))
    assert [(e.first, e.last, e.sightings, e.box[0] + 10) for e in events] == [
        (0, 29, 29, 174),
        (0, 29, 29, 6),
        (40, 45, 4, 20),
    ]


@pytest.mark.parametrize("pan", [0, 1, 2])
def test_a_mast_is_no_event_however_the_camera_moves_and_a_hovering_drone_is(pan):
    rng = np.random.default_rng(pan)
    trees = cv2.GaussianBlur(rng.uniform(0, 255, (80, 110, 3)), (0, 0), 1.5)

    def scene(frame):
        world = np.full((200, 450, 3), 200, np.uint8)
        world[120:, 210:320] = trees
        cv2.line(world, (140, 60), (140, 200), (60, 60, 60), 2)
        points = {"mast": (140, 60), "in the sky": (200, 40), "in trees": (240 + frame // 4, 160)}
        for x, y in list(points.values())[1:]:
            cv2.ellipse(world, (x, y), (7, 3), 0, 0, 360, (20, 20, 20), -1)
        view = world[:, pan * frame :][:, :320] + rng.integers(0, 4, (200, 320, 3), np.uint8)
        return view, [
            np.array([x - pan * frame, y]) + rng.normal(0, 1, 2) for x, y in points.values()
        ]

    heights = [event.box[1] + 10 for event in events_in(map(scene, range(50)))]
    assert heights == pytest.approx([40, 160], abs=4)


def test_event_figures_count_tracks_not_boxes(tmp_path):
    writer = open_writer(tmp_path / "sky.mp4", 25, (320, 192))
    for _ in range(50):
        writer.write(np.full((192, 320, 3), 200, np.uint8))
    writer.release()
    labels, found = [], []
    for frame in range(50):
        seen, missed, brief = (20 + 4 * frame, 30), (300 - 4 * frame, 90), (40, 160)
        for box in at([seen, missed, *[brief] * (frame < 10)])["corners"]:
            labels.append((frame, box, 0, "bird", False, False, 0))
        false = [(250, 160)] * (5 < frame < 30) + [(150, 160)] * (frame == 7)
        found.append(at([seen, *false], frame))
    clip = Clip("sky", Video.open(tmp_path / "sky.mp4"), np.arange(50), np.array(labels, BOX))
    figures = event_figures(np.concatenate(found), FrameSet([clip], (320, 192)), NO_NAMER, ["bird"])
    assert figures == pytest.approx(
        {
            "events": 2,
            "false_events_per_hour": 1800,
            "event_recall": 0.5,
            "events_named_right": None,
        }
    )


def test_detections_name_their_event_and_events_their_place(cli, tiny_model, video, tmp_path):
    outputs = "--output", "a.csv", "--events", "events", "--annotated", "a.mp4"
    cli("detect", tiny_model, video, *outputs)
    events = rows(tmp_path / "events/events.csv")
    assert len(events) == len(list(fbod.load_model(tiny_model).events(video))) > 0
    for event in events:
        own = rows(tmp_path / "a.csv", event=event["event"])
        assert (own[0]["frame"], own[-1]["frame"]) == (event["start_frame"], event["end_frame"])
        assert len(own) == int(event["sightings"])
        middle = (float(own[-1]["x1"]) + float(own[-1]["x2"])) / 2
        assert float(event["end_x"]) == pytest.approx(middle, abs=0.1)
        assert event["score"] == max((row["score"] for row in own), key=float)
    with av.open(tmp_path / "a.mp4") as file:
        stream = file.streams.video[0]
        assert (stream.cctx.name, stream.cctx.pix_fmt, stream.frames) == ("h264", "yuv420p", 40)


def test_nothing_is_reported_where_the_mask_is_black(cli, tiny_model, video, tmp_path):
    def detected(*options):
        cli("detect", tiny_model, video, "--output", "a.csv", *options)
        return [(float(row["x1"]) + float(row["x2"])) / 2 for row in rows(tmp_path / "a.csv")]

    everywhere, mask = detected(), np.full((128, 192), 255, np.uint8)
    edge = round(np.median(everywhere))
    mask[:, : 2 * edge] = 0
    cv2.imwrite(str(tmp_path / "mask.jpg"), mask)
    assert detected("--mask", "mask.jpg") == [x for x in everywhere if x >= edge] != everywhere
    for image, cause in ((mask[:64], "not the shape of"), (0 * mask, "black all over")):
        cv2.imwrite(str(tmp_path / "mask.png"), image)
        arguments = tiny_model, video, "--output", "a.csv", "--mask", "mask.png"
        assert cause in cli("detect", *arguments, status=2).err


def test_evaluate_measures_at_the_confidence_that_is_asked_for(cli, tiny_model, tiny_folder):
    low, high = (
        json.loads(cli("evaluate", tiny_model, tiny_folder, "--json", "--confidence", cut).out)
        for cut in (0.05, 1)
    )
    assert (low["threshold"], low["ap50"]) == (0.05, high["ap50"])
    assert low["events"] > high["events"] == high["false_events_per_hour"] == 0


def test_a_camera_that_outruns_the_machine_loses_frames_and_says_so(
    tiny_model, video, caplog, monkeypatch
):
    monkeypatch.setattr("fbod.media.live.LAG_SECONDS", 0.2)
    monkeypatch.setattr("fbod.media.live.REJOIN_SECONDS", 0.1)
    frames = []
    stream = as_mjpeg([frame.image for frame in Video.open(video).play()])
    with serving(stream) as address, pytest.raises(fbod.InputError, match="broke off"):
        for found in fbod.load_model(tiny_model).detect(address):
            frames.append(found.frame)
            time.sleep(0.15)
    assert f"dropped {40 - len(frames)} of 40 frames" in caplog.text

"""`detect` on a real HTTP server whose stream breaks."""

import hashlib
import http.server
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import cv2
import numpy as np
import pytest

import fbod
from fbod.media.live import Stream
from fbod.media.video import Video
from fbod.runtime.limits import usable_cores
from fbod.runtime.threads import repeating
from fbod.synthetic.dataset import Synthetic
from tests.searching import rows

FRAMES = 40


@pytest.fixture(scope="module")
def images():
    video = Synthetic(1, 1, 1, frames=FRAMES, size=(96, 64)).folder() / "videos/test/test_0.mp4"
    return [image for *_, image in Video.open(video).play()]


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    with suppress(ImportError):
        monkeypatch.setattr("fbod.media.live.REJOIN_SECONDS", 1.0)


@contextmanager
def serving(*answers):
    """Give each connection the next of `answers`, and refuse all later ones."""
    waiting = list(answers)

    class Camera(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if waiting else 503)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(waiting.pop(0) if waiting else b"")

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://me:hunter2@127.0.0.1:{server.server_port}/camera"
        server.shutdown()


def as_mjpeg(images, spoilt=None):
    parts = [cv2.imencode(".jpg", image)[1].tobytes() for image in images]
    if spoilt:
        parts[spoilt] = parts[spoilt][:2] + bytes(400) + parts[spoilt][-2:]
    header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
    return b"".join(header % len(part) + part + b"\r\n" for part in parts)


def played(model, address):
    """Return the frames' numbers, and the error that ended them."""
    frames = []
    try:
        frames.extend(found.frame for found in fbod.load_model(model).detect(address))
    except fbod.InputError as error:
        return frames, str(error)
    return frames, None


def test_a_cut_stream_is_reported_and_what_was_found_is_kept(cli, tiny_model, images, tmp_path):
    for run in range(2):
        with serving(as_mjpeg(images[: 20 + run])) as address:
            printed = cli("detect", tiny_model, address, "--output", "a.csv", status=2)
    assert "broke off at frame 21, and could not be rejoined" in printed.err
    assert "hunter2" not in printed.err
    for name in ("a.csv", "kept/a-1.csv"):
        assert max(int(row["frame"]) for row in rows(tmp_path / name)) > 15


def test_a_camera_that_comes_back_is_rejoined_and_its_gap_is_counted(tiny_model, images):
    with serving(as_mjpeg(images[:20]), b"", b"", as_mjpeg(images[25:])) as address:
        frames, error = played(tiny_model, address)
    assert len(frames) == 35
    assert np.flatnonzero(np.diff(frames) != 1).tolist() == [19]
    assert "could not be rejoined" in error


def test_one_bad_packet_costs_one_frame(tiny_model, images, caplog):
    with serving(as_mjpeg(images, spoilt=10)) as address:
        assert len(played(tiny_model, address)[0]) == FRAMES - 1
    assert "passed over a damaged part" in caplog.text


def test_a_recording_that_is_cut_goes_on_where_it_was_and_then_ends(tiny_model, images):
    with serving(as_mjpeg(images[:15]), *[as_mjpeg(images)] * 9) as address:
        assert played(tiny_model, address) == (list(range(FRAMES)), None)


def test_waiting_for_a_slow_camera_is_no_lag_however_busy_the_cores(images, monkeypatch):
    monkeypatch.setattr("fbod.media.live.LAG_SECONDS", 0.6)
    slowly = (time.sleep(0.1) or number for number in range(20))  # it says 25 a second
    with serving(as_mjpeg(images)) as address, ExitStack() as stack:
        for _ in range(usable_cores()):
            stack.enter_context(repeating(lambda: hashlib.sha256(bytes(2**22)), 0))
        assert list(Stream.open(address).keeping_up(slowly)) == list(range(20))

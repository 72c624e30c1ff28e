"""A camera or a stream's address, which is rejoined when it breaks."""

import logging
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np

from fbod.errors import without_credentials
from fbod.media.frames import Frame
from fbod.media.video import BAD_PACKETS, open_capture, size_and_rate
from strategies.errors import InputError

SILENCE_SECONDS = 10  # after which a connection counts as broken
REJOIN_SECONDS = 30.0
BAD_PACKET_SECONDS = 1.0  # of packets that do not decode, after which it does too
LAG_SECONDS = 2.0  # by which detection may fall behind a camera
FADING = 0.95  # from frame to frame, of the times that say whether it keeps up
SCHEDULED = next(Path("/proc/thread-self").glob("schedstat"), None)
HEADER_SLACK_SECONDS = 0.5  # many containers only estimate their length

log = logging.getLogger("fbod")


@dataclass(frozen=True)
class Stream:
    """A recording ends with its last frame. Anything else plays until the user stops it."""

    address: str = field(repr=False)
    size: tuple[int, int]
    rate: float
    capture: cv2.VideoCapture

    @classmethod
    def open(cls, address: str) -> "Stream":
        if not (capture := _connect(address)).isOpened():
            raise InputError(f"{without_credentials(address)}: no video stream answers there.")
        return cls(address, *size_and_rate(capture), capture)

    @property
    def path(self) -> str:
        return without_credentials(self.address)

    def file_of(self, frame: int) -> str:
        return self.path

    def play(self) -> Iterator[Frame]:
        length = self.capture.get(cv2.CAP_PROP_FRAME_COUNT)  # only a recording has one
        images, frame, first = self._read(self.capture), 0, None
        while True:
            for image in images:
                first = image if first is None else first
                yield Frame(frame, frame / self.rate, image)
                frame += 1
            if length > 0 and length - frame <= min(HEADER_SLACK_SECONDS * self.rate, length / 8):
                return
            if not (rejoined := self._rejoin(frame, first, has_length=length > 0)):
                return
            images, frame = rejoined

    def keeping_up[Item](self, frames: Iterable[Item]) -> Iterator[Item]:
        """Drop `frames` while their taker is behind the camera. A recording can wait."""
        if self.capture.get(cv2.CAP_PROP_FRAME_COUNT) > 0:
            yield from frames
            return
        behind, dropped, count, lately = 0.0, 0, 0, np.zeros(2)
        held, before = 0.0, _clocks()
        try:
            for count, frame in enumerate(frames, 1):  # noqa: B007
                passed, working = (now := _clocks()) - before
                lately = FADING * lately + (passed - held, working)
                # If it mostly sleeps for its frames, the camera is the slow one.
                delay = held + working if lately[0] > 2 * lately[1] else passed
                behind = max(0.0, behind + delay - 1 / self.rate)
                if behind <= LAG_SECONDS:
                    yield frame
                elif (dropped := dropped + 1) == 1:
                    log.warning("%s outruns this machine, so frames are dropped.", self.path)
                held, before = time.monotonic() - now[0], now
        finally:
            if dropped:
                log.warning("%s: dropped %d of %d frames.", self.path, dropped, count)

    def _rejoin(
        self, frame: int, first: np.ndarray | None, has_length: bool
    ) -> tuple[Iterator[np.ndarray], int] | None:
        """Return the next images and the first one's number, or None if a recording has ended."""
        self.capture.release()
        broke = time.monotonic()
        while time.monotonic() - broke < REJOIN_SECONDS:
            images = self._read(_connect(self.address))
            image, missed = next(images, None), round((time.monotonic() - broke) * self.rate)
            if image is not None and first is not None and np.array_equal(image, first):
                # A recording starts over. With no stated length, ending twice alike is its end.
                replayed = 1 + sum(1 for _ in islice(images, frame - 1))
                image, missed = next(images, None), 0
                if image is None and replayed == frame and not has_length:
                    return None
            if image is not None:
                log.warning("%s broke off at frame %d, and was rejoined.", self.path, frame)
                return chain([image], images), frame + missed
            time.sleep(min(1.0, REJOIN_SECONDS / 10))
        raise InputError(
            f"{self.path}: the stream broke off at frame {frame}, and could not be rejoined "
            f"within {REJOIN_SECONDS:g} seconds."
        )

    def _read(self, capture: cv2.VideoCapture) -> Iterator[np.ndarray]:
        """Yield one connection's images, passing over packets that do not decode."""
        failures, failing_since = 0, 0.0
        while True:
            asked = time.monotonic()
            found, image = capture.read()
            if found:
                if failures:
                    log.warning("%s: passed over a damaged part.", self.path)
                failures = 0
                yield image
                continue
            failures, failing_since = failures + 1, failing_since if failures else asked
            if failures > BAD_PACKETS or time.monotonic() - failing_since > BAD_PACKET_SECONDS:
                capture.release()
                return


def _clocks() -> np.ndarray:
    """Return the time, and how long this thread has run or, if the kernel says, stood ready to."""
    ready = int(SCHEDULED.read_bytes().split()[1]) / 1e9 if SCHEDULED else 0.0
    return np.array([time.monotonic(), time.thread_time() + ready])


def _connect(address: str) -> cv2.VideoCapture:
    if camera := re.fullmatch(r"(?:/dev/video)?(\d+)", address):
        return cv2.VideoCapture(int(camera[1]))
    limit = 1000 * SILENCE_SECONDS
    timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, limit, cv2.CAP_PROP_READ_TIMEOUT_MSEC, limit]
    return open_capture(address, timeouts)

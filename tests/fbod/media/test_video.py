"""Real files whose headers mislead. Each shows its frame's number in eight bars."""

import shutil

import cv2
import numpy as np
import pytest

from fbod import InputError
from fbod.diagnostics import Diagnostics
from fbod.media.footage import Images
from fbod.media.sources import footage_at
from fbod.media.video import Video
from tests.searching import rows


def number_in(image):
    bars = image[8, 8::16, 1]
    return sum(int(bar > 127) << bit for bit, bar in enumerate(bars))


@pytest.mark.parametrize(
    ("name", "shown", "last_second"),
    [
        ("h264.mp4", range(100), 3.96),
        ("trimmed_copy.mp4", range(30, 100), 2.76),
        ("long_audio.mkv", range(100), 3.96),
        ("vfr_slows.mkv", range(100), 7.88),
        ("vfr_speeds.mkv", range(100), 2.98),
        ("mpeg2.mpg", range(100), 3.96),
        ("h264.ts", range(100), 3.96),
        ("raw.h264", range(100), 3.96),
        ("gray16.mkv", range(100), 3.96),
    ],
)
def test_frames_are_numbered_as_they_decode_and_timed_by_their_stamps(
    ordinary, name, shown, last_second
):
    video = Video.open(ordinary / "video" / name)
    played = list(video.play())
    assert [number_in(frame.image) for frame in played] == list(shown)
    assert [frame.number for frame in played] == list(video.numbers)
    assert played[-1].seconds == video.seconds(len(video) - 1) == pytest.approx(last_second)
    assert list(map(number_in, video.read([3, 40, 69]))) == [shown[n] for n in (3, 40, 69)]


def test_a_folder_gives_all_that_decodes_and_names_the_rest(ordinary, tmp_path):
    folder = shutil.copytree(ordinary / "video", tmp_path / "videos")
    shutil.copy(folder / "h264.ts", folder / "no-ending")
    (folder / "weights.bin").write_bytes(bytes(999))
    (folder / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nh264.ts\n")
    found = footage_at(folder, False, diagnostics := Diagnostics())
    assert len(found) == 11
    (note,) = diagnostics.notes
    assert "Left out 2 files" in note and "weights.bin" in note


def test_detect_names_a_bad_packet_and_searches_on(ordinary, cli, tiny_model, tmp_path):
    video = ordinary / "video/one_bad_packet.mp4"
    printed = cli("detect", tiny_model, video, "--output", "a.csv", "--confidence=0", status=2)
    assert "one_bad_packet.mp4: is damaged or cut short at frame 28" in printed.err
    assert "in 99 frames" in printed.out


def test_events_have_true_times(ordinary, cli, tiny_model, tmp_path):
    video = ordinary / "video/vfr_slows.mkv"
    cli("detect", tiny_model, video, "--output", "a.csv", "--confidence=0", "--events", "events")
    late = [row for row in rows(tmp_path / "events/events.csv") if row["end_frame"] == "99"]
    assert {row["end_seconds"] for row in late} == {"7.88"}


@pytest.mark.parametrize("ending", ["avi", "mkv"])
def test_a_file_that_is_cut_short_is_named_after_what_it_has(tmp_path, ending):
    path, rng = tmp_path / f"a.{ending}", np.random.default_rng(0)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 25, (64, 64))
    for _ in range(40):
        writer.write(rng.integers(256, size=(64, 64, 3), dtype=np.uint8))
    writer.release()
    assert len(list(Video.open(path).play())) == 40
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    played = []
    with pytest.raises(InputError, match="cut short"):
        played.extend(Video.open(path).play())
    assert 10 < len(played) < 25


def test_a_hot_object_leaves_the_rest_of_16_bit_frames_as_it_was(tmp_path):
    sky = np.random.default_rng(0).integers(7000, 7200, (32, 32)).astype(np.uint16)
    hot = sky.copy()
    hot[:4, :4] = 7600
    for number, image in enumerate((sky, hot)):
        cv2.imwrite(str(tmp_path / f"{number}.png"), image)
    before, after = Images.open({n: tmp_path / f"{n}.png" for n in range(2)}).read([0, 1])
    assert np.array_equal(before[4:], after[4:])
    assert (after[0, 0, 0], np.ptp(before)) == (255, pytest.approx(85, abs=2))

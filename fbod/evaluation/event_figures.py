"""How many of a detector's events are false, and how many of the labelled objects get one."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from fbod.batching.frameset import FrameSet
from fbod.evaluation.matching import overlapping_pairs
from fbod.inference.events import Event
from fbod.inference.following import followed
from fbod.inference.runner import Runner
from fbod.inference.windows import windows_of
from fbod.labels.clip import Clip
from fbod.media.tracks import PATIENCE_SECONDS, link

STAYING_SECONDS = 1.0  # that a labelled object must stay, for its event to be expected
FIGURES = ("events", "false_events_per_hour", "event_recall", "events_named_right")


def event_figures(
    found: np.ndarray, frames: FrameSet, runner: Runner, names: list[str]
) -> dict[str, float | None]:
    """`found` holds the DETECTION records above the threshold, in all of `frames`."""
    counts, hours = Counter[str](), 0.0
    for clip, own in zip(frames.clips, frames.by_clip(np.arange(len(frames))), strict=True):
        gaps = np.diff(frames.window_seconds[own])
        if len(gaps) and np.median(gaps) <= PATIENCE_SECONDS / 2:  # else nothing can be followed
            records = found[slice(*found["window"].searchsorted([own.start, own.stop]))].copy()
            records["window"] = frames.window_frames[records["window"]]
            tracks = list(_tracks(records, clip, frames.size, runner, names))
            counts += _judged(records, tracks, clip, names)
            hours += (gaps[gaps <= PATIENCE_SECONDS].sum() + np.median(gaps)) / 3600
    if not hours:
        return dict.fromkeys(FIGURES)
    true, staying = counts["true"], counts["staying"]
    figures = (
        true + counts["false"],
        counts["false"] / float(hours),
        counts["found"] / staying if staying else None,
        counts["named right"] / true if true and names[1:] else None,
    )
    return dict(zip(FIGURES, figures, strict=True))


def _tracks(
    records: np.ndarray, clip: Clip, size: tuple[int, int], runner: Runner, names: list[str]
) -> Iterator[Event]:
    """Yield each record's track. In place of its window, a record has its frame."""
    windows = windows_of(clip.footage, size, runner.detector.context, clip.frames.tolist())
    by_frame = np.split(records, records["window"].searchsorted(clip.frames[1:]))
    for found in followed(zip(windows, by_frame, strict=True), runner, names):
        yield from found.tracks


def _judged(records: np.ndarray, tracks: list[Event], clip: Clip, names: list[str]) -> Counter[str]:
    """An event is true if at least half of its sightings lie on labels, of whatever class."""
    labels, counts = clip.boxes, Counter[str]()
    pairs = overlapping_pairs(
        records, records["window"], labels["frame"], labels["corners"], labels["crowd"]
    )
    met = defaultdict(list)
    for pair in pairs[np.unique(pairs["detection"], return_index=True)[1]]:
        met[tracks[pair["detection"]]].append(pair["box"])
    seconds, is_object = clip.footage.seconds(labels["frame"]), ~labels["ignored"]
    objects = link(np.zeros(len(labels), int), seconds, labels["corners"], labels["ignored"])
    staying = set(objects[is_object & (seconds - seconds[objects] >= STAYING_SECONDS)].tolist())
    found = set()
    for event in {track for track in tracks if track.counts}:
        hits = [box for box in met[event] if is_object[box]]
        found.update(objects[hits].tolist())
        if 2 * len(met[event]) < event.sightings:
            counts["false"] += 1
        elif hits:
            commonest = names[np.bincount(labels["class"][hits]).argmax()]
            counts.update({"true": 1, "named right": int(commonest == event.name)})
    return counts + Counter(staying=len(staying), found=len(found & staying))

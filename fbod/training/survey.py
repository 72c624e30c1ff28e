"""A bounded sample of the training clips, with labels or without, and the tracks found in it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from fbod.batching.frameset import FrameSet
from fbod.evaluation.detection import detect
from fbod.inference.runner import Runner
from fbod.media.tracks import link
from strategies.boxes import NEW, Boxes

FRAMES_A_SECOND = 6  # enough to follow an object
MOST_FRAMES = 2400
STRETCH = 24  # frames of the sample that stay together when there are too many
FAINT = 0.15  # of a peer's highest scores: what is below this is no detection


def usable_frames(frames: FrameSet) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each clip's frames that may be learnt from, and whether `frames` has their labels."""
    usable = []
    for clip, own in zip(frames.clips, frames.by_clip(np.arange(len(frames))), strict=True):
        numbers = np.union1d(clip.frames, clip.unlabelled).astype(np.int32)
        usable.append((numbers, np.isin(numbers, frames.window_frames[own])))
    return usable


def survey_of(frames: FrameSet) -> FrameSet:
    """Return the sample, without labels. Where there is a choice, it takes a labelled frame."""
    chosen, labelled = [], []
    for clip, (numbers, has_labels) in zip(frames.clips, usable_frames(frames), strict=True):
        ticks = np.floor(clip.footage.seconds(numbers) * FRAMES_A_SECOND + 1e-6)
        order = np.lexsort((~has_labels, ticks))
        firsts = order[np.unique(ticks[order], return_index=True)[1]]
        chosen.append(numbers[firsts])
        labelled.append(has_labels[firsts])
    kept = np.split(_thinned(np.concatenate(labelled)), np.cumsum(list(map(len, chosen)))[:-1])
    clips = [
        replace(clip, frames=numbers[own], boxes=clip.boxes[:0])
        for clip, numbers, own in zip(frames.clips, chosen, kept, strict=True)
    ]
    return FrameSet(clips, frames.size, frames.classes)


def _thinned(labelled: np.ndarray) -> np.ndarray:
    """Keep stretches evenly. Those with a label can judge a track, so they may take half."""
    stretches, most = np.arange(len(labelled)) // STRETCH, MOST_FRAMES // STRETCH
    judged = np.unique(stretches[labelled])
    others = np.setdiff1d(stretches, judged)
    count = min(len(judged), max(most // 2, most - len(others)))
    shares = (judged, count), (others, min(len(others), most - count))
    kept = [own[np.arange(count) * len(own) // max(1, count)] for own, count in shares]
    return np.isin(stretches, np.concatenate(kept))


def surveyed(peers: Sequence[Runner], frames: FrameSet) -> list[Boxes]:
    """Return each peer's detections in the sample of `frames`."""
    survey, by_peer = survey_of(frames), []
    labelled = np.isin(moments(survey), moments(frames))
    for found in detect(peers, survey, np.arange(len(survey))):
        best = np.zeros(len(survey))
        np.maximum.at(best, found["window"], found["score"])
        found = found[found["score"] > FAINT * np.quantile(best, 0.99)]
        boxes = boxes_in(survey, found, found["window"], tracks_in(survey, found, found["window"]))
        score, has_labels = found["score"].copy(), labelled[found["window"]]
        by_peer.append(replace(boxes, score=torch.tensor(score), labelled=torch.tensor(has_labels)))
    return by_peer


def tracks_in(frames: FrameSet, records: np.ndarray, windows: np.ndarray) -> np.ndarray:
    when = frames.window_clips[windows], frames.window_seconds[windows]
    return link(*when, records["corners"], records["class"])


def boxes_in(
    frames: FrameSet, records: np.ndarray, windows: np.ndarray, tracks: np.ndarray
) -> Boxes:
    ones = torch.ones(len(records))
    return Boxes(
        corners=torch.tensor(records["corners"].copy()),
        clip=torch.tensor(frames.window_clips[windows]),
        frame=torch.tensor(frames.window_frames[windows].astype(int)),
        classes=torch.tensor(records["class"].astype(int)),
        score=ones,
        track=torch.tensor(tracks),
        box_id=torch.full(ones.shape, NEW),
        ignored=ones < 0,
        labelled=ones > 0,
    )


def moments(frames: FrameSet) -> np.ndarray:
    """Return a rising number for each window, as `Boxes.moments` does for each box."""
    return frames.window_clips * 2**32 + frames.window_frames

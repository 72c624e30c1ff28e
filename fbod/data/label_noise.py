"""Spoiling training labels on purpose, to see which strategy copes."""

from dataclasses import dataclass, replace

import numpy as np

from fbod.labels.clip import Clip
from fbod.media.tracks import link
from fbod.runtime.seeds import derive_seed
from strategies import Share

PLANTED = "planted"  # the name that a false box carries
ERROR_SECONDS = 1.0


@dataclass(frozen=True)
class LabelNoise:
    """The first three are shares of the true boxes."""

    jitter: Share = 0.0  # moved by up to half their size, and resized by up to half
    drop: Share = 0.0  # removed
    add: Share = 0.0  # false ones, each the size of a true one, anywhere in a labelled frame
    seed: int = 0
    along_tracks: bool = False  # each error lasts for a second of its track

    def spoil(self, clip: Clip) -> Clip:
        if not (self.jitter or self.drop or self.add):
            return clip
        rng = np.random.default_rng(derive_seed(self.seed, "label noise", clip.name))
        boxes, frame_size = clip.objects, np.array(clip.footage.size)
        count = len(boxes)
        low, sides = boxes["corners"][:, :2], boxes["corners"][:, 2:] - boxes["corners"][:, :2]
        leaders = _leaders(clip, rng) if self.along_tracks else np.arange(count)

        false = boxes.copy()
        false["frame"], false["name"] = rng.choice(clip.frames, count), PLANTED
        anywhere = rng.random((count, 2)) * (frame_size - sides)
        if self.along_tracks:  # it flies as the true one does, elsewhere
            false["frame"] = boxes["frame"]
            anywhere = (anywhere[leaders] + low - low[leaders]).clip(0, frame_size - sides)
        false["corners"] = np.hstack([anywhere, anywhere + sides])

        centres = (low + sides * rng.uniform(0, 1, (count, 2))[leaders]).clip(0, frame_size)
        half = sides / 2 * 1.5 ** rng.uniform(-1, 1, (count, 2))[leaders]
        moved = np.hstack([centres - half, centres + half]).clip(0, np.tile(frame_size, 2))
        draws = rng.random((3, count))[:, leaders]
        jittered, dropped, added = draws < [[self.jitter], [self.drop], [self.add]]
        boxes["corners"][jittered] = moved[jittered]

        boxes = np.concatenate([boxes[~dropped], false[added], clip.boxes[clip.boxes["ignored"]]])
        return replace(clip, boxes=boxes[boxes["frame"].argsort(kind="stable")])


def _leaders(clip: Clip, rng: np.random.Generator) -> np.ndarray:
    """Return for each box the first one of its stretch of track, whose error it shares."""
    boxes = clip.objects
    seconds = clip.footage.seconds(boxes["frame"])
    tracks = link(np.zeros(len(boxes), int), seconds, boxes["corners"], boxes["class"])
    stretches = np.floor(seconds / ERROR_SECONDS + rng.random(len(boxes))[tracks])
    _, firsts, own = np.unique(
        np.column_stack([tracks, stretches]), axis=0, return_index=True, return_inverse=True
    )
    return firsts[own]

"""Spoiling training labels on purpose, to see which strategy copes."""

from dataclasses import dataclass, replace

import numpy as np

from fbod.labels.clip import Clip
from fbod.runtime.seeds import derive_seed
from strategies import Share

PLANTED = "planted"  # the name that a false box carries


@dataclass(frozen=True)
class LabelNoise:
    """The first three are shares of the true boxes."""

    jitter: Share = 0.0  # moved by up to half their size, and resized by up to half
    drop: Share = 0.0  # removed
    add: Share = 0.0  # false ones, each the size of a true one, anywhere in a labelled frame
    seed: int = 0

    def spoil(self, clip: Clip) -> Clip:
        if not (self.jitter or self.drop or self.add):
            return clip
        rng = np.random.default_rng(derive_seed(self.seed, "label noise", clip.name))
        boxes, frame_size = clip.objects, np.array(clip.footage.size)
        count = len(boxes)
        low, sides = boxes["corners"][:, :2], boxes["corners"][:, 2:] - boxes["corners"][:, :2]

        false = boxes.copy()
        false["frame"], false["name"] = rng.choice(clip.frames, count), PLANTED
        anywhere = rng.random((count, 2)) * (frame_size - sides)
        false["corners"] = np.hstack([anywhere, anywhere + sides])

        centres = (low + sides * rng.uniform(0, 1, (count, 2))).clip(0, frame_size)
        half = sides / 2 * 1.5 ** rng.uniform(-1, 1, (count, 2))
        moved = np.hstack([centres - half, centres + half]).clip(0, np.tile(frame_size, 2))
        jittered, dropped, added = rng.random((3, count)) < [[self.jitter], [self.drop], [self.add]]
        boxes["corners"][jittered] = moved[jittered]

        boxes = np.concatenate([boxes[~dropped], false[added], clip.boxes[clip.boxes["ignored"]]])
        return replace(clip, boxes=boxes[boxes["frame"].argsort(kind="stable")])

"""A data set at the size that it is trained at."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from fbod.batching.frameset import FrameSet
from fbod.data.dataset import ROLES, Dataset
from fbod.diagnostics import Diagnostics
from fbod.labels.clip import Clip, require_whole
from fbod.labels.labelled_frames import LabelledFrames
from fbod.trained.model import TrainedModel
from fbod.training.survey import survey_of

JUDGED_A_SECOND, LEAST_JUDGED = 2, 250  # frames: neighbours are nearly the same


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset
    size: tuple[int, int]
    most_judged: int | Literal["all"] | None = field(default=None, kw_only=True)

    def judged(self, role: str) -> int:
        """Return on how many of the role's frames a training is judged."""
        if self.most_judged == "all":
            return self.windows(role)
        return min(self.most_judged or max(LEAST_JUDGED, self._moments[role]), self.windows(role))

    @cached_property
    def _moments(self) -> dict[str, int]:
        def count(clip: Clip) -> int:
            return len(np.unique(np.floor(clip.footage.seconds(clip.frames) * JUDGED_A_SECOND)))

        return {role: sum(map(count, getattr(self.dataset, role))) for role in ROLES[1:]}

    def frames(self, role: str) -> FrameSet:
        return FrameSet(getattr(self.dataset, role), self.size, len(self.dataset.names))

    def prepare(self, crops: Collection[int | None]) -> int:
        """Decode what training on these `crops` needs, and check the rest. Return its bytes."""
        train = self.frames("train")
        stores = [train.store(crop) for crop in crops]
        for role in ROLES[1:]:
            if (own := self.frames(role).stores).are_small:
                stores.append(own.whole)
            else:
                require_whole(getattr(self.dataset, role), Diagnostics())
        return sum(pixels.bytes for pixels in {store.pixels for store in stores})

    def windows(self, role: str) -> int:
        return sum(len(clip.frames) for clip in getattr(self.dataset, role))

    def boxes(self, role: str) -> int:
        return sum(len(clip.objects) for clip in getattr(self.dataset, role))

    @cached_property
    def surveyed_frames(self) -> int:
        return len(survey_of(self.frames("train")))

    def recorded_in(self, model: TrainedModel, picked: pa.Table | None = None) -> TrainedModel:
        """Note in `model` what it has studied: under a label budget, only the `picked` frames."""
        studied = self._all_studied
        if picked is not None:
            frames = defaultdict(list)
            for row in picked.select(["clip", "frame"]).sort_by("frame").to_pylist():
                frames[row["clip"]].append(row["frame"])
            trained_on = ((c.footage, np.array(frames[c.name])) for c in self.dataset.train)
            selected_on = LabelledFrames.in_clips(self.dataset.selection)
            studied = LabelledFrames.of(trained_on) | selected_on
        return replace(model, studied=studied | model.studied, labelled=studied | self._tested)

    @cached_property
    def _all_studied(self) -> LabelledFrames:
        return LabelledFrames.of(self.dataset.as_read)

    @cached_property
    def _tested(self) -> LabelledFrames:
        return LabelledFrames.in_clips(self.dataset.test)

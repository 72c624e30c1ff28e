"""The clips that a search trains and judges on, as the `data` section asks for them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from fbod.data.dataset import ROLES, Dataset, fingerprint, read_dataset
from fbod.data.frameset import FrameSet
from fbod.data.labelled_frames import LabelledFrames
from fbod.data.letterbox import default_size
from fbod.data.sizing import refuse_vanishing_boxes
from fbod.errors import InputError
from fbod.storage import FORMAT_VERSION
from fbod.trained import TrainedModel
from search.config.sections import Data
from search.legacy import with_ignored_boxes_as_begun


@dataclass(frozen=True)
class Material:
    data: Data
    many_classes: bool
    begun_in: int  # the format; before 3, `frame_step` thinned frames that stand alone too
    dataset: Dataset
    size: tuple[int, int]

    @classmethod
    def read(
        cls, data: Data, many_classes: bool = False, begun_in: int = FORMAT_VERSION
    ) -> "Material":
        path = data.synthetic.folder() if data.synthetic else data.path
        dataset = read_dataset(str(path), data.classes, **data.layout)
        dataset = dataset if many_classes else dataset.as_one_class()
        dataset = with_ignored_boxes_as_begun(dataset, begun_in)
        # Noise comes first, so that a box is spoilt alike at every frame step.
        spoilt = [data.label_noise.spoil(clip) for clip in dataset.train]
        dataset = replace(dataset, train=spoilt).every(data.frame_step, thin_all=begun_in < 3)
        for role in ROLES[:2]:
            if not any(len(clip.objects) for clip in getattr(dataset, role)):
                raise InputError(
                    f"{path}: data.frame_step and data.label_noise leave no {role} box."
                )
        size = data.size or default_size(dataset.train)
        refuse_vanishing_boxes(dataset.train, size, dataset.notes)
        return cls(data, many_classes, begun_in, dataset, size)

    def on_this_machine(self) -> "Material":
        """Generated footage lies in a cache, so a node of a cluster may have to draw its own."""
        if self.data.synthetic is None or self.dataset.path.exists():
            return self
        own = Material.read(self.data, self.many_classes, self.begun_in)
        if own.fingerprints != self.fingerprints:
            raise InputError("This node generates other footage. Install the same OpenCV on all.")
        return own

    def shared_files(self) -> list[Path]:
        """Return a file of each clip, which every node must be able to read."""
        clips = [] if self.data.synthetic else [c for r in ROLES for c in getattr(self.dataset, r)]
        return [clip.footage.files[-1] for clip in clips]

    def frames(self, role: str) -> FrameSet:
        """Decode the clips of `role`, unless the cache holds them."""
        return FrameSet(getattr(self.dataset, role), self.size, len(self.dataset.names))

    def windows(self, role: str) -> int:
        return sum(len(clip.frames) for clip in getattr(self.dataset, role))

    def boxes(self, role: str) -> int:
        return sum(len(clip.objects) for clip in getattr(self.dataset, role))

    def recorded_in(self, model: TrainedModel, picked: pa.Table | None) -> TrainedModel:
        """Note in `model` what it has studied: under a label budget, only the `picked` frames."""
        studied = self._all_studied
        if picked is not None:
            frames = defaultdict(list)
            for row in picked.select(["clip", "frame"]).sort_by("frame").to_pylist():
                frames[row["clip"]].append(row["frame"])
            trained_on = ((c.footage, np.array(frames[c.name])) for c in self.dataset.train)
            studied = LabelledFrames.of(trained_on) | LabelledFrames.in_clips(
                self.dataset.selection
            )
        return replace(model, studied=studied, labelled=studied | self._tested)

    @cached_property
    def _all_studied(self) -> LabelledFrames:
        return LabelledFrames.of(self.dataset.as_read)

    @cached_property
    def _tested(self) -> LabelledFrames:
        return LabelledFrames.in_clips(self.dataset.test)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {role: fingerprint(getattr(self.dataset, role)) for role in ROLES}

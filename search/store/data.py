"""The clips that a search trains and judges on, as the `data` section asks for them."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from fbod.data.dataset import ROLES, fingerprint
from fbod.data.sizing import input_size
from fbod.storage.formats import FORMAT_VERSION
from fbod.training.data import TrainingData
from search.config.sections import Data
from search.store import legacy
from strategies.errors import InputError


@dataclass(frozen=True)
class SearchData(TrainingData):
    config: Data
    many_classes: bool
    first_format: int

    @classmethod
    def read(
        cls, config: Data, many_classes: bool = False, first_format: int = FORMAT_VERSION
    ) -> "SearchData":
        path = config.synthetic.folder() if config.synthetic else config.path
        dataset = legacy.read_dataset(Path(str(path)), config, first_format)
        dataset = dataset if many_classes else dataset.as_one_class()
        dataset = legacy.dataset(dataset, first_format)
        # Noise comes first, so that a box is spoilt alike at every frame step.
        spoilt = [config.label_noise.spoil(clip) for clip in dataset.train]
        dataset = legacy.thinned(replace(dataset, train=spoilt), config, first_format)
        if config.labelled_frames:
            dataset = dataset.labelled_only_in(config.labelled_frames, config.label_noise.seed)
        for role in ROLES[:2]:
            if not any(len(clip.objects) for clip in getattr(dataset, role)):
                raise InputError(
                    f"{path}: data.frame_step, label_noise and labelled_frames leave no {role} box."
                )
        size = input_size(dataset.train, config.size, dataset.notes)
        return cls(dataset, size, config, many_classes, first_format)

    def on_this_machine(self) -> "SearchData":
        """Generated footage lies in a cache, so a node of a cluster may have to draw its own."""
        if self.config.synthetic is None or self.dataset.path.exists():
            return self
        own = SearchData.read(self.config, self.many_classes, self.first_format)
        if own.fingerprints != self.fingerprints:
            raise InputError("This node generates other footage. Install the same OpenCV on all.")
        return own

    def shared_files(self) -> list[Path]:
        """Return a file of each clip, which every node must be able to read."""
        if self.config.synthetic:
            return []
        return [clip.footage.files[-1] for role in ROLES for clip in getattr(self.dataset, role)]

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {role: fingerprint(getattr(self.dataset, role)) for role in ROLES}

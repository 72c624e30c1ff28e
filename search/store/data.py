"""The clips that a search trains and judges on, as the `data` section asks for them."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from fbod.data.dataset import ROLES, Dataset, fingerprint
from fbod.data.folds import in_folds
from fbod.data.sizing import input_size
from fbod.storage.formats import FORMAT_VERSION
from fbod.training.data import TrainingData
from search.config.sections import Data
from search.store import legacy
from strategies.errors import InputError

USUAL_FRAMES, LEAST_RATE = 2000, 6  # to train on, and of them a second


@dataclass(frozen=True)
class SearchData(TrainingData):
    config: Data
    many_classes: bool
    first_format: int
    labelled: Dataset  # before noise and thinning
    fold: tuple[int, int] | None = None  # its number from 1, and of how many

    @classmethod
    def read(
        cls,
        config: Data,
        many_classes: bool = False,
        first_format: int = FORMAT_VERSION,
        may_thin: bool = False,
    ) -> "SearchData":
        """`may_thin` lets it choose a `frame_step` where `config` has none."""
        path = config.synthetic.folder() if config.synthetic else config.path
        labelled = legacy.read_dataset(Path(str(path)), config, first_format)
        labelled = legacy.dataset(
            labelled if many_classes else labelled.merged_if_listed(), first_format
        )
        step = config.frame_step or (_usual_step(labelled) if may_thin else 1)
        dataset = _as_asked(labelled, replace(config, frame_step=step), first_format)
        if step != (config.frame_step or 1):
            dataset.notes.append(f"Neighbouring frames are alike, so data.frame_step is {step}.")
        size = input_size(dataset.train, config.size, dataset.notes)
        config = replace(config, frame_step=step)
        return cls(dataset, size, config, many_classes, first_format, labelled)

    def in_folds(self, count: int) -> list["SearchData"]:
        return [
            replace(self, dataset=_as_asked(own, self.config, self.first_format), fold=(n, count))
            for n, own in enumerate(in_folds(self.labelled, count, self.config.groups), 1)
        ]

    def on_this_machine(self) -> "SearchData":
        """Generated footage lies in a cache, so a node of a cluster may have to draw its own."""
        if self.config.synthetic is None or self.dataset.path.exists():
            return self
        own = SearchData.read(self.config, self.many_classes, self.first_format)
        own = replace(own, most_judged=self.most_judged)
        own = own.in_folds(self.fold[1])[self.fold[0] - 1] if self.fold else own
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


def _usual_step(dataset: Dataset) -> int:
    frames = sum(len(clip.frames) for clip in dataset.train)
    rate = 0 if dataset.stills else min(clip.footage.rate for clip in dataset.train)
    return max(1, min(frames // USUAL_FRAMES, round(rate / LEAST_RATE)))


def _as_asked(dataset: Dataset, config: Data, first_format: int) -> Dataset:
    # Noise comes first, so that a box is spoilt alike at every frame step.
    spoilt = [config.label_noise.spoil(clip) for clip in dataset.train]
    dataset = legacy.thinned(replace(dataset, train=spoilt), config, first_format)
    if config.labelled_frames:
        dataset = dataset.labelled_only_in(config.labelled_frames, config.label_noise.seed)
    for role in ROLES[:2]:
        if not any(len(clip.objects) for clip in getattr(dataset, role)):
            raise InputError(
                f"{dataset.path}: data.frame_step, label_noise and labelled_frames leave no "
                f"{role} box."
            )
    return dataset

"""The clips that a search trains and judges on, as the `data` section asks for them."""

from dataclasses import dataclass, replace

from fbod.data.dataset import Dataset, fingerprint, read_dataset
from fbod.data.frameset import FrameSet
from fbod.data.letterbox import default_size
from fbod.errors import InputError
from fbod.training.grades import grading_note
from search.config.sections import Data

ROLES = ("train", "selection", "test")


@dataclass(frozen=True)
class Material:
    dataset: Dataset
    size: tuple[int, int]

    @classmethod
    def read(cls, data: Data) -> "Material":
        path = data.synthetic.folder() if data.synthetic else data.path
        dataset = read_dataset(str(path), data.classes)
        # Noise comes first, so that a box is spoilt alike at every frame step.
        spoilt = [data.label_noise.spoil(clip) for clip in dataset.train]
        dataset = replace(dataset, train=spoilt).every(data.frame_step)
        for role in ROLES[:2]:
            if not any(len(clip.boxes) for clip in getattr(dataset, role)):
                raise InputError(
                    f"{path}: data.frame_step and data.label_noise leave no {role} box."
                )
        if not dataset.graded:
            dataset.notes.append(grading_note(data.easy_share))
        return cls(dataset, data.size or default_size(dataset.train))

    def frames(self, role: str) -> FrameSet:
        """Decode the clips of `role`, unless the cache holds them."""
        return FrameSet(getattr(self.dataset, role), self.size)

    def windows(self, role: str) -> int:
        return sum(len(clip.frames) for clip in getattr(self.dataset, role))

    def boxes(self, role: str) -> int:
        return sum(len(clip.boxes) for clip in getattr(self.dataset, role))

    def fingerprints(self) -> dict[str, str]:
        return {role: fingerprint(getattr(self.dataset, role)) for role in ROLES}

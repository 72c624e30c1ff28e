"""Telling blurred frames from sharp ones: by a model's uncertainty, and by the Laplacian."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from fbod.active.uncertainty import Uncertainty
from fbod.inference.windows import FrameWindow, windows_of
from fbod.labels.clip import Clip
from fbod.media.footage import Footage
from fbod.media.letterbox import SIZE_MULTIPLE, Letterbox
from fbod.media.sources import Source
from fbod.runtime.seeds import derive_seed
from fbod.runtime.threads import prefetched
from fbod.storage.formats import read_json, write_json
from fbod.trained.model import TrainedModel
from strategies.errors import InputError

MEASURES = ("uncertainty", "laplacian")
MAX_FRAMES = 2000  # of each split


def blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    side = 2 * math.ceil(3 * sigma) + 1
    return cv2.GaussianBlur(image, (side, side), sigma, borderType=cv2.BORDER_REFLECT_101)


def unscaled(source: Source) -> Letterbox:
    """Shrinking a frame to a model's size would shrink its blur too."""
    width, height = (-(-side // SIZE_MULTIPLE) * SIZE_MULTIPLE for side in source.size)
    return Letterbox(source.size, (width, height), zoom=1.0)


def sharpness(image: np.ndarray) -> float:
    """The variance of the Laplacian."""
    edges = cv2.Laplacian(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.CV_16S)
    return cv2.meanStdDev(edges)[1].item() ** 2


@dataclass(frozen=True)
class Sample:
    is_blurred: np.ndarray
    values: dict[str, np.ndarray]  # by measure

    @classmethod
    def of(
        cls, uncertainty: Uncertainty, clips: Sequence[Clip], sigma: float, seed: int
    ) -> "Sample":
        """Blur a seeded half of the clips' labelled frames, and measure all."""
        frames = [(n, frame) for n, clip in enumerate(clips) for frame in clip.frames.tolist()]
        drawn = np.random.default_rng(derive_seed(seed, "blur")).permutation(len(frames))
        sharp, soft = np.array_split(drawn[:MAX_FRAMES], 2)
        model = uncertainty.model

        def measured(half: np.ndarray, sigma: float) -> Iterator[tuple[float, float]]:
            change = partial(blurred, sigma=sigma) if sigma else None
            wanted: dict[int, list[int]] = {}
            for number, frame in (frames[index] for index in np.sort(half)):
                wanted.setdefault(number, []).append(frame)
            windows: Iterator[FrameWindow] = (
                window
                for n, own in wanted.items()
                for window in windows_of(
                    clips[n].footage, unscaled(clips[n].footage), model.context, own, change
                )
            )
            for window, value in uncertainty.of(prefetched(windows)):
                yield value, sharpness(window.image)

        values = np.array([*measured(sharp, 0), *measured(soft, sigma)])
        is_blurred = np.arange(len(values)) >= len(sharp)
        return cls(is_blurred, dict(zip(MEASURES, values.T, strict=True)))


@dataclass(frozen=True)
class Cut:
    """Blurred is the positive class. It lies at `threshold` or on `side` of it."""

    side: str  # "high" or "low"
    threshold: float

    @classmethod
    def fitted(cls, values: np.ndarray, is_blurred: np.ndarray) -> "Cut":
        """Take the point of the precision-recall curve that is nearest (1, 1)."""
        side = "high" if roc_area(values, is_blurred) >= 0.5 else "low"
        thresholds, precision, recall = precision_and_recall(values, is_blurred, side)
        best = np.hypot(1 - precision, 1 - recall).argmin()
        # Any threshold up to the next value gives that point. Halfway favours neither class.
        return cls(side, float(thresholds[best : best + 2].mean()))

    def flags(self, values: np.ndarray | float) -> np.ndarray:
        compare = np.greater_equal if self.side == "high" else np.less_equal
        return np.asarray(compare(values, self.threshold))

    def confusion(self, values: np.ndarray, is_blurred: np.ndarray) -> np.ndarray:
        """Return the counts by truth (sharp, blurred), then by verdict."""
        return np.bincount(2 * is_blurred + self.flags(values), minlength=4).reshape(2, 2)

    def figures(self, values: np.ndarray, is_blurred: np.ndarray) -> dict[str, float]:
        (passed, false), (missed, true) = self.confusion(values, is_blurred).tolist()
        return {
            "accuracy": (passed + true) / len(values),
            "precision": true / max(1, true + false),
            "recall": true / max(1, true + missed),
            "f1": 2 * true / max(1, 2 * true + false + missed),
        }


def roc_area(values: np.ndarray, positive: np.ndarray) -> float:
    others, own = np.sort(values[~positive]), values[positive]
    below = others.searchsorted(own) + others.searchsorted(own, "right")
    return float(below.sum() / max(1, 2 * len(own) * len(others)))


def precision_and_recall(
    values: np.ndarray, positive: np.ndarray, side: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each distinct threshold, the strictest first, with its precision and recall."""
    order = np.argsort(-values if side == "high" else values)
    ends = np.flatnonzero(np.append(np.diff(values[order]) != 0, True))
    true = positive[order].cumsum()[ends]
    return values[order][ends], true / (ends + 1), true / max(1, positive.sum())


@dataclass(frozen=True)
class BlurFilter:
    measure: str  # the one that did better on the training frames
    cut: Cut
    model: str  # whose uncertainty it was fitted to
    at_source_size: bool = True

    @classmethod
    def best_of(cls, cuts: dict[str, Cut], sample: Sample, model: TrainedModel) -> "BlurFilter":
        best = max(cuts, key=lambda n: cuts[n].figures(sample.values[n], sample.is_blurred)["f1"])
        return cls(best, cuts[best], model.identity())

    @classmethod
    def read(cls, path: Path, model: TrainedModel) -> "BlurFilter":
        stored = read_json(path)
        try:
            cut = Cut(stored["cut"]["side"], float(stored["cut"]["threshold"]))
            measure = MEASURES[MEASURES.index(stored["measure"])]
            found = cls(measure, cut, stored["model"], stored.get("at_source_size", False))
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not a filter from `fbod-search blur`.") from error
        if found.measure == "uncertainty" and found.model != model.identity():
            raise InputError(f"{path}: was fitted to another model. Run `fbod-search blur` again.")
        return found

    def write(self, path: Path) -> None:
        write_json(path, asdict(self))

    def rejects(self, uncertainty: float, laplacian: float) -> bool:
        return bool(self.cut.flags(uncertainty if self.measure == "uncertainty" else laplacian))

    def flags(
        self, uncertainty: Uncertainty, footage: Footage, frames: Sequence[int]
    ) -> Iterator[bool]:
        """Yield whether each of the rising `frames` is blurred."""
        size = unscaled(footage) if self.at_source_size else uncertainty.model.size
        windows = prefetched(windows_of(footage, size, uncertainty.model.context, frames))
        return (bool(self.cut.flags(value)) for _, value in uncertainty.of(windows))

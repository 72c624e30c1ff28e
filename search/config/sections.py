"""The sections of an experiment file that are not searched. Fields are the keys."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Interval, MultipleOf
from pydantic import BeforeValidator

from fbod.data.label_noise import LabelNoise
from fbod.data.letterbox import SIZE_MULTIPLE
from fbod.data.synthetic import Synthetic
from fbod.evaluation.metrics import Protocol
from fbod.training.grades import EASY_SHARE

MAX_TRIALS = 10_000
DEFAULT_TRIALS = 20
SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}

Side = Annotated[int, Interval(ge=SIZE_MULTIPLE, le=8192), MultipleOf(SIZE_MULTIPLE)]


def _seconds(duration: Any) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(s|min|m|h|d)?", str(duration).lower())
    if not match:
        raise ValueError("should be seconds, or a time such as 90s, 30m or 2h")
    return float(match[1]) * SECONDS[match[2] or "s"]


@dataclass(frozen=True)
class Data:
    path: Path | None = None
    synthetic: Synthetic | None = None
    size: tuple[Side, Side] | None = None
    frame_step: Annotated[int, Ge(1)] = 1
    classes: list[str] | None = None
    easy_share: Annotated[float, Interval(gt=0, lt=1)] = EASY_SHARE
    label_noise: LabelNoise = field(default_factory=LabelNoise)

    def __post_init__(self) -> None:
        if (self.path is None) == (self.synthetic is None):
            raise ValueError("give either `path`, or `synthetic: {}` for generated footage")


@dataclass(frozen=True)
class Search:
    trials: Annotated[int, Interval(ge=1, le=MAX_TRIALS)] | None = None
    seeds: Annotated[int, Interval(ge=0, le=1000)] = 5
    seed: Annotated[int, Interval(ge=0, lt=2**31)] = 0
    metric: list[Literal["ap50", "ap75", "ap", "fdr"]] = field(default_factory=lambda: ["ap50"])
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    prune: bool = False
    time_budget: Annotated[float, BeforeValidator(_seconds), Gt(0)] | None = None

    def __post_init__(self) -> None:
        if not set(self.metric) - {"fdr"}:
            raise ValueError(
                "`metric` needs one of ap50, ap75 and ap: a detector that finds nothing has the "
                "best fdr"
            )
        if len(set(self.metric)) < len(self.metric):
            raise ValueError("`metric` names one twice")

    @property
    def most_trials(self) -> int:
        return self.trials or (MAX_TRIALS if self.sampler == "grid" else DEFAULT_TRIALS)

    @property
    def ranking_metric(self) -> str:
        return next(name for name in self.metric if name != "fdr")

    @property
    def confirm_seeds(self) -> range:
        return range(self.seed + 1, self.seed + 1 + self.seeds)


@dataclass(frozen=True)
class Evaluation:
    protocol: Protocol = "standard"


@dataclass(frozen=True)
class Tracking:
    uri: str | None = None


@dataclass(frozen=True)
class Resources:
    """What one trial gets."""

    cpus: Annotated[int, Ge(1)] | None = None
    gpus: Annotated[float, Interval(ge=0, le=1)] | None = None

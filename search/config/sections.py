"""The sections of an experiment file that are not searched. Fields are the keys."""

import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Interval
from pydantic import AfterValidator, BeforeValidator

from fbod.data.dataset import MAX_TRAINING_FRAMES, FrameStep, LabelledCount, MaxFrames
from fbod.data.label_noise import LabelNoise
from fbod.evaluation.metrics import Protocol
from fbod.labels.assembly import BoxSide, Layout
from fbod.labels.formats import FormatName
from fbod.media.letterbox import Side
from fbod.synthetic.dataset import Synthetic
from fbod.training.grades import EASY_SHARE
from search.config.methods import EXHAUSTIVE, UNGUIDED, PrunerChoice, SamplerChoice

MAX_TRIALS = 10_000
DEFAULT_TRIALS = 20
USUAL_SEEDS, MOST_SEEDS = 3, 7
LEAST_STALL_SECONDS, USUAL_STALL_SECONDS = 30.0, 300.0
SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def _seconds(duration: Any) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(s|min|m|h|d)?", str(duration).lower())
    if not match:
        raise ValueError("should be seconds, or a time such as 90s, 30m or 2h")
    return float(match[1]) * SECONDS[match[2] or "s"]


SeedCount = Annotated[int, Interval(ge=0, le=1000)]
Duration = Annotated[float, BeforeValidator(_seconds), Gt(0)]


def _anchored(uri: str) -> str:
    """A relative path must not depend on when it is opened: Ray starts in another folder."""
    if folder := re.fullmatch(r"(?:file:)?(?!/|databricks(?:-uc)?$)([^:]+)", uri):
        return Path(folder[1]).expanduser().resolve().as_uri()
    return re.sub(r"^sqlite:///(?=[^/])", lambda start: f"{start[0]}{Path.cwd()}/", uri)


def _database_url(url: str) -> str:
    from sqlalchemy import make_url

    try:
        make_url(url).get_dialect().import_dbapi()
    except ImportError as error:
        raise ValueError(f"needs the package {error.name}, which is not installed") from error
    except Exception as error:  # its text would show the password
        raise ValueError("should be a database URL such as postgresql://host/name") from error
    return _anchored(url)


@dataclass(frozen=True)
class Data:
    path: Path | None = None
    synthetic: Synthetic | None = None
    size: tuple[Side, Side] | None = None
    frame_step: FrameStep | None = None
    classes: list[str] | None = None
    easy_share: Annotated[float, Interval(gt=0, lt=1)] = EASY_SHARE
    label_noise: LabelNoise = field(default_factory=LabelNoise)
    labelled_frames: LabelledCount | None = None
    format: list[FormatName] | None = None
    stills: bool | None = None
    first_frame: Literal[0, 1] | None = None
    box: BoxSide | None = None
    groups: list[list[str]] | None = None
    corrections: list[Path] | None = None
    negatives: list[Path] | None = None
    max_frames: MaxFrames = MAX_TRAINING_FRAMES

    def __post_init__(self) -> None:
        if (self.path is None) == (self.synthetic is None):
            raise ValueError("give either `path`, or `synthetic: {}` for generated footage")

    @property
    def layout(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Layout)}


@dataclass(frozen=True)
class Search:
    trials: Annotated[int, Interval(ge=1, le=MAX_TRIALS)] | None = None
    seeds: SeedCount | None = None
    most_seeds: SeedCount | None = None
    folds: Annotated[int, Interval(ge=2, le=20)] | None = None
    seed: Annotated[int, Interval(ge=0, lt=2**31)] = 0
    metric: list[Literal["ap50", "ap75", "ap", "fdr"]] = field(default_factory=lambda: ["ap50"])
    sampler: SamplerChoice = field(default_factory=lambda: {"name": "tpe"})
    prune: PrunerChoice = False
    time_budget: Duration | None = None
    stall_limit: Duration | None = None
    storage: Annotated[str, AfterValidator(_database_url)] | None = None
    keep: Literal["best", "all"] = "best"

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
        return self.trials or (MAX_TRIALS if self.is_exhaustive else DEFAULT_TRIALS)

    @property
    def is_exhaustive(self) -> bool:
        return self.sampler["name"] in EXHAUSTIVE

    @property
    def is_adaptive(self) -> bool:
        return self.sampler["name"] not in UNGUIDED

    @property
    def stall_seconds(self) -> float:
        """How long a trial may go without a step. A short budget cannot wait as long."""
        usual = min(USUAL_STALL_SECONDS, self.time_budget or USUAL_STALL_SECONDS)
        return self.stall_limit or max(LEAST_STALL_SECONDS, usual)

    @property
    def ranking_metric(self) -> str:
        return next(name for name in self.metric if name != "fdr")

    @property
    def confirm_seeds(self) -> range:
        count = USUAL_SEEDS if self.seeds is None else self.seeds
        return range(self.seed + 1, self.seed + 1 + count)

    @property
    def every_seed(self) -> range:
        return range(self.seed + 1, max(self.confirm_seeds.stop, self.spare_seeds.stop))

    @property
    def spare_seeds(self) -> range:
        """For the comparisons that `confirm_seeds` leave open."""
        usual = MOST_SEEDS if self.seeds is None else 0
        most = usual if self.most_seeds is None else self.most_seeds
        return range(self.confirm_seeds.stop, self.seed + 1 + (most if self.confirm_seeds else 0))


@dataclass(frozen=True)
class Evaluation:
    protocol: Protocol = "standard"
    frames: Annotated[int, Ge(1)] | Literal["all"] | None = None


@dataclass(frozen=True)
class Tracking:
    uri: Annotated[str, AfterValidator(_anchored)] | None = None


@dataclass(frozen=True)
class Resources:
    """What one trial gets."""

    cpus: Annotated[int, Ge(1)] | None = None
    gpus: Annotated[float, Ge(0)] | None = None

    def __post_init__(self) -> None:
        if self.gpus and self.gpus > 1:
            raise ValueError(
                "`gpus` is at most 1: a trial uses one GPU, and a search all there are"
            )

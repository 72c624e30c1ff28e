"""The units of work that a worker is given, and what they come to."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any, Literal, TypedDict

import numpy as np

from fbod.evaluation.metrics import AT_THRESHOLD, METRICS
from fbod.models import MODELS
from fbod.models.recipe import Recipe
from fbod.storage.hashes import digest
from fbod.training.pipeline import PriorPlan, PriorSpec
from search.config.plugins import code_version
from search.config.setting import Setting

IDENTITY_COLUMNS = ("trial", "strategy", "label", "stage", "seed")
METRIC_COLUMNS = (*METRICS, *(f"test_{name}" for name in METRICS))
AREA = "area_"  # before a metric: the area under its curve against labels, as a mean height
COLUMNS = (
    *(*IDENTITY_COLUMNS, "status", *METRIC_COLUMNS, "seconds", "run_id", "error"),
    *("condition", "fold", *AT_THRESHOLD, *(f"test_{name}" for name in AT_THRESHOLD)),
)
PRIORS = "priors"

TrialStage = Literal["search", "confirm"]
Metrics = dict[str, float]
Curve = list[Metrics]  # a point per epoch


@dataclass(frozen=True)
class PriorJob:
    """One peer's prior. Every trial that asks for an equal one shares it."""

    spec: PriorSpec
    home: str = PRIORS  # which also stands for its data; under a label budget, its cycle's folder

    @cached_property
    def name(self) -> str:
        spec, unused = self.spec, ("prior_epochs", "epochs", "exchange_every", "compile", "steps")
        recipe = {key: value for key, value in asdict(spec.recipe).items() if key not in unused}
        model = asdict(spec.model), code_version(MODELS[spec.model.name])
        grader = self.needs[0].name if self.needs else None
        start = spec.epochs, spec.seed, spec.peer, spec.easy, grader
        length = spec.recipe.steps and spec.recipe.steps_per_epoch(0)
        recipe |= {key: v for key, v in (("steps", length), ("painted", spec.painted)) if v}
        return f"{self.home}/{digest(model, recipe, start)}"

    @property
    def title(self) -> str:
        spec = self.spec
        boxes = "painted" if spec.painted else "easy" if spec.easy else "all"
        return f"prior ({boxes}) seed {spec.seed} peer {spec.peer}"

    @property
    def recipe(self) -> Recipe:
        return self.spec.recipe

    @property
    def epochs(self) -> int:
        return self.spec.epochs

    @cached_property
    def needs(self) -> list["PriorJob"]:
        return [PriorJob(self.spec.grader, self.home)] if self.spec.grader else []


@dataclass(frozen=True)
class Trial:
    number: int
    label: str
    stage: TrialStage
    seed: int
    setting: Setting
    peers: int
    picks_at_random: bool = True
    condition: str = ""
    fold: int = 0  # from 1, where training scenes take the test role
    folds: int = 0  # of how many
    notes: dict[str, Any] = field(default_factory=dict)  # what its sampler needs to go on

    @classmethod
    def of(
        cls, number: int, label: str, stage: TrialStage, seed: int, setting: Setting, **more: Any
    ) -> "Trial":
        strategy = setting.make_strategy()
        traits = strategy.exchange.peers, strategy.pick.is_random
        return cls(number, label, stage, seed, setting, *traits, **more)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Trial":
        return replace(cls(**stored), setting=Setting.from_json(stored["setting"]))

    @property
    def name(self) -> str:
        return f"trials/{self.number}"

    @property
    def title(self) -> str:
        title = f"{self.label} #{self.number}"
        title += f" seed {self.seed}" if self.stage == "confirm" else ""
        title += f" fold {self.fold}" if self.fold else ""
        return f"{title} ({self.condition})" if self.condition else title

    def short_name(self, times: int) -> str:
        return f"short/{self.number}-by-{times}"

    def plan(self, recipe: Recipe, graded: bool) -> PriorPlan:
        model, boxes = self.setting.model, self.setting.prior
        return PriorPlan.of(
            model, recipe, seed=self.seed, peers=self.peers, boxes=boxes, graded=graded
        )

    def plan_of_a_cycle(self, graded: bool) -> PriorPlan:
        paces = self.setting.make_strategy().paces
        return self.plan(self.setting.recipe_of_a_cycle(), graded) if paces else PriorPlan()

    def columns(self) -> dict[str, Any]:
        """Return what identifies it, then its setting, as `trials.csv` and MLflow name them."""
        own = (self.number, self.setting.strategy, self.label, self.stage, self.seed)
        where = {key: getattr(self, key) for key in ("condition", "fold") if getattr(self, key)}
        return (
            dict(zip(IDENTITY_COLUMNS, own, strict=True))
            | where
            | {
                f"parameter.{key}" if key in COLUMNS else key: value
                for key, value in self.setting.flat().items()
            }
        )


@dataclass(frozen=True)
class TrialJob:
    trial: Trial
    plan: PriorPlan = field(default_factory=PriorPlan)
    home: str = PRIORS  # of its priors
    rivals: tuple[str, ...] = ()  # the trials that it may be pruned against
    # For a short run, which only ranks the setting: how many times shorter, and the frames.
    short: tuple[int, int] | None = None

    @property
    def name(self) -> str:
        return self.trial.short_name(self.short[0]) if self.short else self.trial.name

    @property
    def title(self) -> str:
        return self.trial.title

    @property
    def recipe(self) -> Recipe:
        recipe = self.trial.setting.recipe
        return recipe.shortened(*self.short) if self.short else recipe

    @property
    def epochs(self) -> int:
        budget = self.trial.setting.labelling
        return self.recipe.epochs * (budget.cycles + 1 if budget else 1)

    @cached_property
    def needs(self) -> list[PriorJob]:
        return [PriorJob(spec, self.home) for spec in self.plan.in_order]

    @property
    def with_needs(self) -> list["Job"]:
        return [*self.needs, self]


Job = PriorJob | TrialJob


def is_short(job: Job) -> bool:
    return isinstance(job, TrialJob) and job.short is not None


class Cycle(TypedDict):
    """One training under a label budget."""

    labels: int  # labelled frames
    boxes: int
    selection: list[Metrics]  # by peer
    test: list[Metrics]
    tied: bool  # every unlabelled frame then had the same uncertainty
    seconds: float


def area(labels: list[int], values: Any) -> Any:
    """Return the mean height of the curve through `values`, whose first axis is the cycle."""
    if len(labels) == 1:
        return values[0]
    return np.trapezoid(values, labels, axis=0) / (labels[-1] - labels[0])


@dataclass(frozen=True)
class Result:
    status: Literal["complete", "pruned", "failed"]
    seconds: float = 0.0
    selection: list[Metrics] = field(default_factory=list)  # by peer
    test: list[Metrics] = field(default_factory=list)
    error: str = ""
    retryable: bool = False  # the failure was the machine's, so the next run tries again
    cycles: list[Cycle] = field(default_factory=list)  # the metrics above are the last one's

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Result":
        return cls(retryable=stored.pop("passing", False), **stored)

    def as_json(self) -> dict[str, Any]:
        return {"passing" if key == "retryable" else key: v for key, v in asdict(self).items()}

    @property
    def outcome(self) -> str:
        """Its status as users see it: what the machine cut short has not failed."""
        return "interrupted" if self.retryable else self.status

    def mean(self, role: str, metric: str) -> float:
        """Peers count by their mean, so that two models do not get the better of two draws."""
        if metric.startswith(AREA):
            return float(area(self.labels, self.by_cycle(role, metric.removeprefix(AREA))))
        return fmean(peer[metric] for peer in getattr(self, role))

    def merit(self, metric: str) -> float:
        """What trials are ranked by: on the selection clips, and under a budget over all cycles."""
        return self.mean("selection", AREA + metric if self.cycles else metric)

    @property
    def labels(self) -> list[int]:
        return [cycle["labels"] for cycle in self.cycles]

    def by_cycle(self, role: str, metric: str) -> list[float]:
        peers = (cycle["test"] if role == "test" else cycle["selection"] for cycle in self.cycles)
        return [fmean(peer[metric] for peer in each) for each in peers]

    def figures(self) -> Metrics:
        """Return the metrics that it has and its time, as `trials.csv` and MLflow name them."""
        return {"seconds": self.seconds} | {
            prefix + name: self.mean(role, name)
            for role, prefix in (("selection", ""), ("test", "test_"))
            if getattr(self, role)
            for name in (*getattr(self, role)[0], *(AREA + n for n in METRICS if self.cycles))
        }

"""From priors to a trained model: grade the boxes, train the priors, pace, choose peer and cut.

`train` goes through these steps in one process. A search runs each stage as a job of its own.
"""

from dataclasses import dataclass, replace
from typing import Protocol

from torch import Tensor

from fbod.evaluation import metrics
from fbod.evaluation.metrics import Matches
from fbod.inference.runner import Weights
from fbod.labels.labelled_frames import LabelledFrames
from fbod.media.letterbox import Letterbox
from fbod.models import ModelSpec
from fbod.models.recipe import Recipe
from fbod.trained.model import TrainedModel
from fbod.training.data import TrainingData
from fbod.training.earlier import earlier_model
from fbod.training.grades import EASY_SHARE, grades_from_confidence, grading_epochs
from fbod.training.loop import Stage
from fbod.training.trainer import Prior, Trainer
from strategies import Strategy


@dataclass(frozen=True)
class PriorSpec:
    """All that decides one peer's prior."""

    model: ModelSpec
    recipe: Recipe
    epochs: int
    seed: int
    peer: int
    easy: bool = False
    grader: "PriorSpec | None" = None  # whose confidences say what is easy, if the labels do not
    painted: bool = False


@dataclass(frozen=True)
class PriorPlan:
    """What a paced stage starts from."""

    priors: tuple[PriorSpec, ...] = ()  # by peer
    grader: PriorSpec | None = None

    @classmethod
    def of(
        cls,
        model: ModelSpec,
        recipe: Recipe,
        *,
        seed: int,
        peers: int,
        boxes: str,
        graded: bool,
    ) -> "PriorPlan":
        """`boxes` is one of `PriorBoxes`. Labels that are not `graded` need a model's grades."""
        plain = PriorSpec(model, recipe, recipe.prior_epochs, seed, peer=0)
        grader = None if graded else replace(plain, epochs=grading_epochs(recipe))
        first = replace(plain, painted=boxes == "painted")
        first = replace(plain, easy=True, grader=grader) if boxes == "easy" else first
        return cls(tuple(replace(first, peer=peer) for peer in range(peers)), grader)

    @property
    def in_order(self) -> list[PriorSpec]:
        """The grader is often the first peer's prior too."""
        rest = [prior for prior in self.priors if prior != self.grader]
        return [self.grader, *rest] if self.grader else rest


class PriorStore(Protocol):
    def save(self, spec: PriorSpec, prior: Prior) -> None: ...

    def weights(self, spec: PriorSpec) -> Weights: ...

    def scores(self, spec: PriorSpec) -> Tensor: ...


@dataclass(frozen=True)
class Pipeline:
    """The caller runs each stage's epochs, with `trainer.run`."""

    trainer: Trainer
    store: PriorStore
    easy_share: float = EASY_SHARE

    def start_prior(self, spec: PriorSpec) -> Stage:
        easy_by = self._grades(spec.grader) if spec.easy else None
        stage = self.trainer.prior_stage(spec.epochs, spec.seed, spec.peer, easy_by)
        return self.trainer.painted(stage) if spec.painted else stage

    def finish_prior(self, spec: PriorSpec, stage: Stage) -> None:
        self.store.save(spec, self.trainer.finish_prior(stage))

    def start_pacing(self, plan: PriorPlan, strategy: Strategy, epochs: int, seed: int) -> Stage:
        priors = [Prior(self.store.weights(spec), self.store.scores(spec)) for spec in plan.priors]
        return self.trainer.paced_stage(epochs, seed, strategy, priors, self._grades(plan.grader))

    def finish(
        self,
        stage: Stage,
        data: TrainingData,
        selection: list[Matches],
        metric: str = "ap50",
        protocol: metrics.Protocol = "standard",
    ) -> TrainedModel:
        """`selection` holds each peer's matches on the selection clips."""
        peer = better_peer([matches.metrics(protocol) for matches in selection], metric)
        earlier = earlier_model(self.trainer.model)
        return TrainedModel(
            model=self.trainer.model,
            size=data.size,
            peers=[learner.weights() for learner in stage.peers.values()],
            detecting_peer=peer,
            classes=data.dataset.classes,
            protocol=protocol,
            names=data.dataset.names,
            classifiers=self.trainer.classifiers,
            threshold=selection[peer].best_cut(),
            stills=data.dataset.stills,
            scale=min(Letterbox(c.footage.size, data.size).scale for c in data.dataset.train),
            studied=earlier.studied if earlier else LabelledFrames(),
            namer=self.trainer.namer_weights(),
        )

    def _grades(self, grader: PriorSpec | None) -> Tensor:
        if grader is None:
            return self.trainer.frames.grades
        return grades_from_confidence(self.store.scores(grader)[0], self.easy_share)


def better_peer(by_peer: list[dict[str, float]], metric: str) -> int:
    return max(range(len(by_peer)), key=lambda peer: by_peer[peer][metric])

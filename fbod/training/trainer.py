"""Setting up the two stages of a training: each peer's prior, then the paced stage."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fbod.batching.frameset import FrameSet
from fbod.inference.runner import Weights
from fbod.media.boxes import sizes
from fbod.models import ModelSpec
from fbod.models.namer import Namer
from fbod.models.recipe import Recipe
from fbod.runtime.seeds import derive_seed
from fbod.training.box_weights import BoxWeights
from fbod.training.earlier import carried_over, earlier_model
from fbod.training.learner import Learner
from fbod.training.loader import BatchLoader
from fbod.training.loop import Epoch, Stage, run_epochs
from fbod.training.naming import namer_for
from fbod.training.painting import PaintedLoader
from fbod.training.scoring import score_boxes
from strategies import Strategy
from strategies.minimizers import HARDEST_EASY_GRADE


@dataclass(frozen=True)
class Prior:
    weights: Weights
    scores: Tensor  # (2, boxes): its confidence and loss


class Trainer:
    """Holds the peers on their device. Keep one between trials to keep its captured graphs."""

    def __init__(
        self,
        frames: FrameSet,
        model: ModelSpec,
        recipe: Recipe,
        device: torch.device,
        classifiers: int = 1,
        capture: bool = True,
        painted_side: float | None = None,
    ) -> None:
        self.frames, self.model, self.device, self.classifiers = frames, model, device, classifiers
        self._recipe, self._capture = self._built_in_part(recipe), capture
        self.painted_side = painted_side  # in input pixels, where there are no labels to say
        self._learners: list[Learner] = []
        self._loader = self._loader_of(frames)
        self._unlabelled: BatchLoader | None = None

    def suits(self, frames: FrameSet, model: ModelSpec, recipe: Recipe, classifiers: int) -> bool:
        same = frames is self.frames and (model, classifiers) == (self.model, self.classifiers)
        return same and self._built_in_part(recipe) == self._recipe

    def on(self, frames: FrameSet, unlabelled: FrameSet | None = None) -> "Trainer":
        """Return a trainer with the same peers, for part of the frames and as many unlabelled."""
        other = copy.copy(self)
        other.frames, other._loader = frames, self._loader_of(frames)
        other._unlabelled = self._loader_of(unlabelled) if unlabelled else None
        return other

    def peers(self, count: int) -> list[Learner]:
        while len(self._learners) < count:
            learner = Learner(
                self.model.build(0, self.frames.classes, self.classifiers),
                self._loader.augmentation,
                self._recipe,
                self.device,
                compile=bool(self._recipe.compile),
                capture=self._capture,
            )
            self._learners.append(learner)
        for learner in self._learners:
            learner.namer = self.namer()
        return self._learners[:count]

    def namer(self) -> Namer | None:
        detector = self.model.meta_model()
        if self.frames.classes == 1 or detector.many_classes:
            return None
        return namer_for(self.frames, detector.context, self.device)

    def namer_weights(self) -> Weights | None:
        namer = self.namer()
        return {name: each.cpu() for name, each in namer.state_dict().items()} if namer else None

    def prior_stage(
        self, epochs: int, seed: int, peer: int, easy_by: Tensor | None = None
    ) -> Stage:
        """Start a peer afresh: on all boxes, or on the easy ones by the grades `easy_by`."""
        (learner,) = self.peers(1)
        learner.restart(self._first_weights(seed, peer))
        grades = torch.zeros(len(self.frames.boxes)) if easy_by is None else easy_by
        box_weights = BoxWeights(Strategy(), self.frames, grades)
        box_weights.weights[:] = grades <= HARDEST_EASY_GRADE
        return Stage("prior", epochs, seed, {peer: learner}, box_weights)

    def painted(self, stage: Stage) -> Stage:
        """Return `stage` on painted objects, with boxes of the labels' usual side."""
        side = self.painted_side or float(np.median(sizes(self.frames.boxes).prod(1))) ** 0.5
        context = self.model.meta_model().context
        return replace(
            stage, loader=PaintedLoader(self.frames, self._recipe, context, self.device, side)
        )

    def finish_prior(self, stage: Stage) -> Prior:
        (learner,) = stage.peers.values()
        return Prior(learner.weights(), score_boxes([learner], self.frames, self._recipe.crop)[0])

    def paced_stage(
        self, epochs: int, seed: int, strategy: Strategy, priors: Sequence[Prior], grades: Tensor
    ) -> Stage:
        """Go on from `priors`. With none, start afresh and give every box its full weight."""
        learners = dict(enumerate(self.peers(strategy.exchange.peers)))
        for peer, learner in learners.items():
            learner.restart(priors[peer].weights if priors else self._first_weights(seed, peer))
        scores = torch.stack([prior.scores for prior in priors]) if priors else None
        return Stage(
            "paced", epochs, seed, learners, BoxWeights(strategy, self.frames, grades), scores
        )

    def run(self, stage: Stage, recipe: Recipe, first_epoch: int = 0) -> Iterator[Epoch]:
        return run_epochs(stage, self.frames, self._loader, self._unlabelled, recipe, first_epoch)

    def _first_weights(self, seed: int, peer: int) -> Weights:
        heads = self.frames.classes, self.classifiers
        detector = self.model.build(derive_seed(seed, "weights", peer), *heads)
        detector.pretrain()
        earlier = earlier_model(self.model)
        return (
            carried_over(earlier, peer, detector.state_dict()) if earlier else detector.state_dict()
        )

    def _loader_of(self, frames: FrameSet) -> BatchLoader:
        return BatchLoader(frames, self._recipe, self.model.meta_model().context, self.device)

    def _built_in_part(self, recipe: Recipe) -> Recipe:
        """Blank what may change from one stage to the next without new learners."""
        free = ("prior_epochs", "epochs", "lr", "lr_schedule", "exchange_every", "steps")
        blanks = {key: getattr(Recipe, key) for key in free}
        return replace(recipe, **blanks, compile=bool(recipe.compile))

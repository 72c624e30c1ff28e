"""Setting up the two stages of a training: each peer's prior, then the paced stage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fbod.data.frameset import FrameSet
from fbod.models import ModelSpec
from fbod.recipe import Recipe
from fbod.runner import Weights
from fbod.seeds import derive_seed
from fbod.training.feed import Feed
from fbod.training.learner import Learner
from fbod.training.ledger import Ledger
from fbod.training.loop import Epoch, Stage, run_epochs
from fbod.training.scoring import score_boxes
from strategies import Strategy, make_strategy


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
        capture: bool = True,
    ) -> None:
        self.frames, self.model, self.device = frames, model, device
        self._recipe, self._capture = self._built_in_part(recipe), capture
        self._learners: list[Learner] = []
        self._feed = Feed(frames, recipe, model.outline().repeat_edges, device)

    def suits(self, frames: FrameSet, model: ModelSpec, recipe: Recipe) -> bool:
        same = frames is self.frames and model == self.model
        return same and self._built_in_part(recipe) == self._recipe

    def on(self, frames: FrameSet) -> "Trainer":
        """Return a trainer with the same peers, for part of the frames."""
        other = Trainer(frames, self.model, self._recipe, self.device, self._capture)
        other._learners = self._learners
        return other

    def peers(self, count: int) -> list[Learner]:
        while len(self._learners) < count:
            learner = Learner(
                self.model.build(),
                self._feed.augmentation,
                self._recipe,
                self.device,
                compile=bool(self._recipe.compile),
                capture=self._capture,
            )
            self._learners.append(learner)
        return self._learners[:count]

    def prior_stage(
        self, epochs: int, seed: int, peer: int, easy_by: Tensor | None = None
    ) -> Stage:
        """Start a peer from scratch: on all boxes, or on the easy ones by the grades `easy_by`."""
        (learner,) = self.peers(1)
        learner.restart(self.model.build(derive_seed(seed, "weights", peer)).state_dict())
        boxes = len(self.frames.boxes)
        if easy_by is None:
            ledger = Ledger(make_strategy("all-samples"), torch.zeros(boxes))
        else:
            ledger = Ledger(make_strategy("easy-samples"), easy_by)
        ledger.weigh(slice(None), torch.zeros(1, 2, boxes), progress=0.0, seeds=[0])
        return Stage("prior", epochs, seed, {peer: learner}, ledger, paced=False)

    def finish_prior(self, stage: Stage) -> Prior:
        (learner,) = stage.peers.values()
        return Prior(learner.weights(), score_boxes([learner], self.frames, self._recipe.crop)[0])

    def paced_stage(
        self, epochs: int, seed: int, strategy: Strategy, priors: Sequence[Prior], grades: Tensor
    ) -> Stage:
        learners = self.peers(strategy.exchange.peers)
        for learner, prior in zip(learners, priors, strict=True):
            learner.restart(prior.weights)
        scores = torch.stack([prior.scores for prior in priors])
        ledger = Ledger(strategy, grades)
        return Stage("paced", epochs, seed, dict(enumerate(learners)), ledger, True, scores)

    def run(self, stage: Stage, recipe: Recipe, first_epoch: int = 0) -> Iterator[Epoch]:
        return run_epochs(stage, self.frames, self._feed, recipe, first_epoch)

    def _built_in_part(self, recipe: Recipe) -> Recipe:
        """Blank what may change from one stage to the next without new learners."""
        free = ("prior_epochs", "epochs", "lr", "lr_schedule", "exchange_every")
        blanks = {key: getattr(Recipe, key) for key in free}
        return replace(recipe, **blanks, compile=recipe.compiles(len(self.frames)))

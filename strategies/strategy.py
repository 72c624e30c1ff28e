"""A strategy turns each peer's scores of the boxes into the weights that the peers train with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from strategies.boxes import Boxes
from strategies.errors import StrategyError
from strategies.exchanges import Exchange, Keep
from strategies.minimizers import Minimizer, everything
from strategies.phases import PLAIN, Phase
from strategies.picks import Pick
from strategies.relabelling import Findings, Relabel, checked_boxes
from strategies.scores import Scores


@dataclass(frozen=True)
class Strategy:
    minimizer: Minimizer = everything  # scores, threshold -> (N,) weights
    schedule: Callable[[float], float] = lambda progress: 0.0  # progress in [0, 1] -> threshold
    exchange: Exchange = field(default_factory=Keep)
    phases: Sequence[Phase] = (PLAIN,)
    pick: Pick = field(default_factory=Pick)
    classifiers: int = 1  # on each peer's features; 2 for MI-AOD's twins
    relabel: Relabel | None = None
    rounds: int | None = None  # how often it relabels, evenly from the start; None: every epoch

    @property
    def paces(self) -> bool:
        """Whether any part of it sets the boxes or their weights."""
        weighs = self.minimizer is not everything or not isinstance(self.exchange, Keep)
        return weighs or self.relabel is not None

    @property
    def needs_unlabelled(self) -> bool:
        return self.classifiers > 1 or any(phase.unlabelled_loss for phase in self.phases)

    def relabels_in(self, epochs: int) -> set[int]:
        rounds = (self.rounds or epochs) if self.relabel else 0
        return {number * epochs // rounds for number in range(rounds)}

    def relabelled(self, findings: Findings, seed: int) -> list[Boxes]:
        """Return the boxes that each peer is to train on."""
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            given = self.relabel(findings) if self.relabel else findings.labels
        return checked_boxes(given, findings)

    def weigh(
        self, scores: Sequence[Scores], progress: float, seeds: Sequence[int]
    ) -> tuple[Tensor, float]:
        """Return the (peers, N) weights and the threshold. Each peer has its scores and a seed."""
        peers, boxes = len(scores), len(scores[0])
        # Each part gets copies, so one that works in place cannot change what is recorded.
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seeds[0])
            threshold = float(self.schedule(progress))
            if not boxes:
                return torch.zeros(peers, 0), threshold
            own = []
            for peer_scores, seed in zip(scores, seeds, strict=True):
                torch.default_generator.manual_seed(seed)
                weights = self.minimizer(peer_scores.copy(), threshold)
                own.append(_checked(weights, (boxes,), "minimizer"))
            exchanged = self.exchange(torch.stack(own), [each.copy() for each in scores])
            if isinstance(exchanged, list | tuple):
                exchanged = torch.stack(exchanged)
            return _checked(exchanged, (peers, boxes), "exchange"), threshold


def _checked(weights: object, shape: tuple[int, ...], part: str) -> Tensor:
    if not isinstance(weights, Tensor):
        raise StrategyError(f"its {part} gave a {type(weights).__name__}, not a tensor")
    if weights.shape != shape:
        raise StrategyError(f"its {part} gave shape {tuple(weights.shape)}, not {shape}")
    weights = weights.float()
    if weights.isnan().any():
        raise StrategyError(f"its {part} gave NaN")
    low, high = weights.aminmax()
    if low < 0 or high > 1:
        raise StrategyError(f"its {part} gave weights from {low:g} to {high:g}, outside [0, 1]")
    return weights

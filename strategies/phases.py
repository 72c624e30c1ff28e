"""Phases: stretches of a stage, each with its own optimizer, trained parts and extra losses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from torch import Tensor

from strategies.instances import Instances

Group = Literal["body", "classifiers"]


@dataclass(frozen=True)
class Phase:
    share: float = 1.0  # of the epochs, relative to the other phases' shares
    trains: tuple[Group, ...] = ("body", "classifiers")
    # Added to the detection loss. It also gets the (B, C) classes that each frame shows.
    labelled_loss: Callable[[Instances, Tensor], Tensor] | None = None
    # If given, a step on unlabelled frames follows each step on labelled ones.
    unlabelled_loss: Callable[[Instances], Tensor] | None = None


PLAIN = Phase()


def phase_starts(phases: Sequence[Phase], steps: int, has_unlabelled: bool) -> dict[int, Phase]:
    """Return the phases by their first step. Without unlabelled frames, some have no point."""
    phases = [phase for phase in phases if has_unlabelled or not phase.unlabelled_loss] or [PLAIN]
    *before, total = accumulate((phase.share for phase in phases), initial=0.0)
    return {round(steps * done / total): phase for done, phase in zip(before, phases, strict=True)}

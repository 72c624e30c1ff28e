"""Training under a label budget: which frames a cycle may learn from, and which it adds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Interval
from torch import Tensor

from fbod.active.evidence import LabelledScores, evidence_of
from fbod.batching.batches import batches
from fbod.batching.frameset import FrameSet
from fbod.batching.views import whole_frames
from fbod.inference.runner import Runner, in_full_batches
from fbod.runtime.seeds import derive_seed
from fbod.runtime.threads import parallel_map
from fbod.training.scoring import score_boxes
from strategies import Evidence, Pick, Pool, Scores

Part = Annotated[float, Interval(gt=0, lt=1)]


@dataclass(frozen=True)
class Labelling:
    """The fields are the keys under `labelling`. Shares are of the training frames."""

    initial: Part = 0.05
    step: Part = 0.025
    cycles: Annotated[int, Interval(ge=1, le=100)] = 6  # each adds a step, and trains anew

    def __post_init__(self) -> None:
        if self.initial + self.step * self.cycles > 1 + 1e-9:
            raise ValueError("`initial` and `cycles` times `step` come to more than all frames")

    def sizes(self, frames: int) -> list[int]:
        """Return how many frames have labels at first, and after each cycle."""
        first, step = (max(1, math.floor(s * frames + 1e-9)) for s in (self.initial, self.step))
        return [first + cycle * step for cycle in range(self.cycles + 1)]


def first_labelled(frames: FrameSet, count: int, seed: int) -> np.ndarray:
    """Return the windows that every entry of this seed starts from."""
    times = _times(frames)
    pool = Pool(torch.zeros(len(frames)), times, times[:0], count)
    return np.array(Pick().take(pool, derive_seed(seed, "first labels")))


def divided(frames: FrameSet, labelled: np.ndarray, seed: int) -> tuple[FrameSet, FrameSet | None]:
    """Return the labelled frames, and as many of the others without their labels."""
    rng = np.random.default_rng(derive_seed(seed, "unlabelled", len(labelled)))
    others = rng.permutation(np.setdiff1d(np.arange(len(frames)), labelled))
    sample = np.sort(np.resize(others, len(labelled)))
    return frames.part(np.sort(labelled)), frames.part(sample, False) if len(others) else None


def pick_more(
    pick: Pick,
    peers: Sequence[Runner],
    frames: FrameSet,
    labelled: np.ndarray,
    count: int,
    seed: int,
    crop: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` more windows to label, and the uncertainty of every window (NaN if none)."""
    others = np.setdiff1d(np.arange(len(frames)), labelled)
    known, unknown = frames.part(np.sort(labelled)), frames.part(others, labelled=False)

    @cache
    def score_labelled() -> tuple[Scores, Tensor]:
        confidence, loss = score_boxes(peers[:1], known, crop)[0]
        classes = torch.as_tensor(known.labels["class"].astype(int))
        return Scores(confidence, loss, known.grades), classes

    torch.manual_seed(derive_seed(seed, "assess", len(labelled)))
    uncertainty, descriptions = assess(pick, peers, unknown, score_labelled)
    of_labelled = assess(pick, peers, known, score_labelled)[1] if pick.describe else []
    pool = Pool(uncertainty, _times(unknown), _times(known), count, descriptions, of_labelled)
    everywhere = np.full(len(frames), np.nan, np.float32)
    if pick.uncertainty:
        everywhere[others] = uncertainty.numpy()
    return others[pick.take(pool, derive_seed(seed, "pick", len(labelled)))], everywhere


@torch.no_grad()
def assess(
    pick: Pick, peers: Sequence[Runner], frames: FrameSet, score_labelled: LabelledScores
) -> tuple[Tensor, list[Any]]:
    """Return every window's uncertainty and description, unaugmented."""
    uncertainty, descriptions, first = torch.zeros(len(frames)), [], peers[0]
    peers = [peer.evaluating() for peer in peers[: pick.peers]]

    def look(planned: tuple[np.ndarray, int]) -> list[tuple[np.ndarray, int, Evidence]]:
        views = whole_frames(frames, planned[0], first.detector.context)
        ((batch, _),) = batches(frames, views, len(views), first.device)
        return [(*planned, evidence_of(peers, batch.windows, views.pictures, score_labelled))]

    windows = np.arange(0 if pick.is_random else len(frames))
    parts = in_full_batches(windows, first.batch_size(frames.size))
    for part, new, evidence in parallel_map(look, parts, first.device):
        values, described = pick.assess(evidence)
        uncertainty[part[:new]] = values[:new]
        descriptions += described[:new]
    return uncertainty, descriptions


def _times(frames: FrameSet) -> Tensor:
    return torch.as_tensor(np.column_stack([frames.window_clips, frames.window_seconds]))

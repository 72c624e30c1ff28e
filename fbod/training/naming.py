"""Fitting a `Namer` to the training boxes. It depends on no strategy, peer or seed."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fbod.batching.batches import batches
from fbod.batching.frameset import FrameSet
from fbod.batching.views import crops_around, whole_frames
from fbod.media.boxes import sizes
from fbod.media.context import TemporalContext
from fbod.models.namer import Namer
from fbod.runtime.executors import busy

BOXES_A_CLASS = 400
JITTER = 0.08  # of a box's sides: a detection is never exactly its label
PENALTY = 0.005  # on the weights

_fitted: WeakKeyDictionary[FrameSet, dict[TemporalContext, Namer]] = WeakKeyDictionary()


def namer_for(
    frames: FrameSet, crop: int | None, context: TemporalContext, device: torch.device
) -> Namer:
    known = _fitted.setdefault(frames, {})
    if context not in known:
        with busy():
            known[context] = _fit(frames, crop, context, device)
    return known[context]


def _fit(
    frames: FrameSet, crop: int | None, context: TemporalContext, device: torch.device
) -> Namer:
    (namer := Namer(frames.classes)).pretrain()
    namer.to(device)
    if not len(frames.boxes):  # as in the first frames of a label budget
        return namer
    rng, features = np.random.default_rng(0), []
    chosen = _sample(frames, rng)
    for box_id in chosen[:, None]:
        if crop and frames.store(crop).sites is not None:
            views = crops_around(frames, box_id, crop, context)
        else:
            views = whole_frames(frames, frames.box_windows[box_id], context)
        views = views.flipped(rng.random((1, 2)) < (0.5, 0))
        ((batch, _),) = batches(frames, views, 1, device)
        box = views.boxes[views.box_ids == box_id]
        box = box + np.tile(sizes(box), 2) * rng.normal(0, JITTER, 4)
        features.append(namer.features(batch.windows[0], torch.tensor(box).float().to(device)))
    classes = torch.tensor(frames.labels["class"][chosen].astype(int))
    weight, bias = _regression(torch.cat(features).cpu(), classes, frames.classes)
    namer.head.load_state_dict({"weight": weight, "bias": bias})
    return namer


def _sample(frames: FrameSet, rng: np.random.Generator) -> np.ndarray:
    """Draw each class's boxes evenly from its clips, however long they are."""
    clips, chosen = frames.window_clips[frames.box_windows], []
    for kind in np.unique(frames.labels["class"]):
        own = np.flatnonzero(frames.labels["class"] == kind)
        chances = 1 / np.bincount(clips[own])[clips[own]]
        count = min(BOXES_A_CLASS, 4 * len(own))
        chosen.append(rng.choice(own, count, p=chances / chances.sum()))
    return np.sort(np.concatenate(chosen))


def _regression(features: Tensor, classes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Logistic regression, in which every class weighs the same."""
    mean, spread = features.mean(0), features.std(0) + 1e-3
    standard, balance = (features - mean) / spread, 1 / classes.bincount(minlength=count)
    weight = torch.zeros(count, features.shape[1], requires_grad=True)
    bias = torch.zeros(count, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = cross_entropy(standard @ weight.T + bias, classes, balance.clamp(max=1))
        (total := total + PENALTY * weight.square().sum()).backward()
        return total

    optimizer.step(loss)
    return (weight / spread).detach(), (bias - weight @ (mean / spread)).detach()

"""Fitting a `Namer` to the training boxes. It depends on no strategy, peer or seed."""

from collections.abc import Iterator
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fbod.batching.frameset import FrameSet
from fbod.inference.windows import windows_of
from fbod.media.boxes import sizes
from fbod.media.context import TemporalContext
from fbod.models.namer import Namer
from fbod.runtime.executors import busy
from fbod.storage.cache import disk_cached_arrays

BOXES_A_CLASS = 400
FEATURES_VERSION = 3  # part of their name in the cache
JITTER = 0.08  # of a box's sides: a detection is never exactly its label
PENALTY = 0.005  # on the weights

_fitted: WeakKeyDictionary[FrameSet, dict[TemporalContext, Namer]] = WeakKeyDictionary()


def namer_for(frames: FrameSet, context: TemporalContext, device: torch.device) -> Namer:
    known = _fitted.setdefault(frames, {})
    if context not in known:
        with busy():
            known[context] = _fit(frames, context, device)
    return known[context]


def _fit(frames: FrameSet, context: TemporalContext, device: torch.device) -> Namer:
    (namer := Namer(frames.classes)).pretrain()
    namer.to(device)
    if not len(frames.boxes):  # as in the first frames of a label budget
        return namer
    chosen = _sample(frames, np.random.default_rng(0))
    windows = frames.box_windows[chosen]
    clips, numbers = frames.window_clips[windows], frames.window_frames[windows].tolist()
    files = [frames.clips[c].footage.file_of(n) for c, n in zip(clips, numbers, strict=True)]

    def naming_features(*_: Path) -> dict[str, np.ndarray]:
        return {"features": np.array(list(_features(namer, frames, chosen, context, device)))}

    basis = FEATURES_VERSION, frames.size, context, numbers
    cached = disk_cached_arrays(naming_features, files, *basis, frames.boxes[chosen].tolist())
    features = torch.tensor(cached["features"])
    classes = torch.tensor(frames.labels["class"][chosen].astype(int))
    weight, bias = _regression(features, classes, frames.classes)
    namer.head.load_state_dict({"weight": weight, "bias": bias})
    return namer


def _features(
    namer: Namer,
    frames: FrameSet,
    chosen: np.ndarray,
    context: TemporalContext,
    device: torch.device,
) -> Iterator[np.ndarray]:
    """From whole frames, since a training crop would cut a large object off."""
    rng, windows = np.random.default_rng(1), frames.box_windows[chosen]
    for clip, own in zip(frames.clips, frames.by_clip(windows), strict=True):
        numbers, boxes = frames.window_frames[windows[own]], frames.boxes[chosen[own]]
        boxes = boxes + np.tile(sizes(boxes), 2) * rng.normal(0, JITTER, boxes.shape)
        wanted = np.unique(numbers).tolist()
        for shown in windows_of(clip.footage, frames.size, context, wanted) if wanted else ():
            window = torch.as_tensor(np.array(shown.planes)).to(device)
            corners = torch.tensor(boxes[numbers == shown.frame]).float().to(device)
            if rng.random() < 0.5:  # few clips would teach which way each class flies
                window, corners = window.flip(-1), corners[:, [2, 1, 0, 3]]
                corners[:, ::2] = frames.size[0] - corners[:, ::2]
            yield from namer.features(window, corners).cpu().numpy()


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

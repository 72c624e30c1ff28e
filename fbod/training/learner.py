"""One peer in training: its detector, its optimizer and its step."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import BatchNorm2d, ModuleList
from torch.nn.utils import clip_grad_norm_

from fbod.batching.augmentation import Augmentation
from fbod.batching.batches import Batch
from fbod.inference.runner import Runner, Weights
from fbod.models import Detector, Prediction, Targets
from fbod.models.recipe import Recipe
from fbod.training.ignoring import without_ignored
from fbod.training.optimizers import Optimizer
from strategies.phases import PLAIN, Phase

TWIN_GRADIENT_NORM = 10.0


class Learner(Runner):
    """Whatever differs between trials lives in tensors, so one learner serves many trials."""

    def __init__(
        self,
        detector: Detector,
        augmentation: Augmentation,
        recipe: Recipe,
        device: torch.device,
        compile: bool = False,
        capture: bool = True,
    ) -> None:
        super().__init__(detector, device, compile, capture)
        self._augment = self._compiled(augmentation.to(device).forward)
        self._predict_training = self._compiled(self._predict_inputs)
        self._loss = self._compiled(self._detection_loss)
        self._lr, self._loss_sum = torch.zeros((), device=device), torch.zeros((), device=device)
        self._learning = {n: p for n, p in self.detector.named_parameters() if p.requires_grad}
        self._optimizer = Optimizer(self._learning, recipe, self._lr)
        self._moments = self._optimizer.state
        self._phase = PLAIN

    def restart(self, weights: Mapping[str, Tensor]) -> None:
        """Begin a stage from `weights`."""
        self.load(weights)
        self.enter(PLAIN, afresh=True)
        self.take_loss()

    def enter(self, phase: Phase, afresh: bool) -> None:
        """Train only the phase's groups from here on; `afresh`, with a new optimizer."""
        self._phase = phase
        heads = {p for module in self.detector.classifier_modules() for p in module.parameters()}
        for parameter in self._learning.values():
            parameter.requires_grad_(
                ("classifiers" if parameter in heads else "body") in phase.trains
            )
        self.detector.eval()  # so that the next step sets each module's mode anew
        with self.executor.entered():
            for tensor in self._moments.values() if afresh else ():
                tensor.zero_()

    def checkpoint(self) -> Weights:
        return self._saved(self.detector.state_dict() | self._moments)

    def resume(self, checkpoint: Mapping[str, Tensor]) -> None:
        with self.executor.entered():
            for name, tensor in (self.detector.state_dict() | self._moments).items():
                tensor.copy_(checkpoint[name])

    def step(self, batch: Batch, weights: Tensor, lr: float) -> None:
        """Learn from `batch` with (B, M) `weights`."""
        self._set_lr(lr)
        self._call(self._step, weights.to(self.device), *batch)

    def step_unlabelled(self, batch: Batch) -> None:
        """Learn from the phase's loss on frames without labels, at the last step's rate."""
        self._call(self._step_unlabelled, *batch)

    def begin_step(self, batch: Batch) -> Tensor:
        """Begin a step, and return the (2, B, M) confidence and loss of its forward pass."""
        return self._call(self._begin_step, *batch)

    def end_step(self, weights: Tensor, lr: float) -> None:
        """End the step that `begin_step` began."""
        self._set_lr(lr)
        self._call(self._update, weights.to(self.device), continues=True)

    def take_loss(self) -> float:
        """Return the sum of the losses since this was last called."""
        with self.executor.entered():
            total = self._loss_sum.item()
            self._loss_sum.zero_()
        return total

    def _call(self, function: Callable[..., Any], *arguments: Any, continues: bool = False) -> Any:
        # A graph would freeze a phase's losses and its choice of parameters.
        plain = replace(self._phase, share=PLAIN.share) == PLAIN
        return self.executor.call(function, *arguments, capture=plain, continues=continues)

    def _set_training(self, training: bool) -> None:
        """In a frozen group, BatchNorm's statistics stay as they are too."""
        if self.detector.training != training:
            self.detector.train(training and "body" in self._phase.trains)
            for module in self.detector.classifier_modules():
                module.train(training and "classifiers" in self._phase.trains)
            self.detector.training = training

    def _set_lr(self, lr: float) -> None:
        with self.executor.entered():
            self._lr.fill_(lr)

    def _step(self, weights: Tensor, *batch: Tensor) -> None:
        self._forward(Batch._make(batch))
        self._update(weights)

    def _begin_step(self, *batch: Tensor) -> Tensor:
        prediction, targets = self._forward(Batch._make(batch))
        with torch.no_grad():
            return self._box_scores(prediction, targets)

    def _forward(self, batch: Batch) -> tuple[Prediction, Targets]:
        self._set_training(True)
        inputs = self._augment(batch.windows, batch.effects, self.detector.encode)
        targets = Targets(
            batch.boxes, batch.valid, batch.longest_side, batch.classes, batch.ignored
        )
        self._begun = self._predict_training(inputs), targets
        return self._begun

    def _update(self, weights: Tensor) -> None:
        (prediction, targets), extra = self._begun, self._phase.labelled_loss
        prediction = without_ignored(prediction, targets)
        loss = self._loss(prediction, targets, weights)
        if extra:
            instances = self.detector.instances(prediction)
            loss = loss + extra(instances, _classes_shown(targets, instances.logits.shape[-1]))
        self._descend(loss)

    def _step_unlabelled(self, *batch: Tensor) -> None:
        # Unlabelled crops are nearly all background, and must not set BatchNorm's statistics.
        self._set_training(True)
        norms = [m for m in self.detector.modules() if isinstance(m, BatchNorm2d) and m.training]
        ModuleList(norms).eval()
        prediction, _ = self._forward(Batch._make(batch))
        ModuleList(norms).train()
        if unlabelled_loss := self._phase.unlabelled_loss:
            self._descend(unlabelled_loss(self.detector.instances(prediction)))

    def _detection_loss(self, prediction: Prediction, targets: Targets, weights: Tensor) -> Tensor:
        loss = self.detector.loss(prediction, targets, weights)
        if prediction.twin_logits is None:
            return loss
        twin = prediction._replace(logits=prediction.twin_logits)
        return (loss + self.detector.loss(twin, targets, weights)) / 2

    def _descend(self, loss: Tensor) -> None:
        twins = self._begun[0].twin_logits is not None
        del self._begun
        loss.backward()
        if limit := TWIN_GRADIENT_NORM if twins else self.detector.max_gradient_norm:
            clip_grad_norm_(self._learning.values(), limit)
        self._optimizer.step()
        self._loss_sum += loss.detach()


def _classes_shown(targets: Targets, classes: int) -> Tensor:
    """Return (B, classes): whether each frame has a box of each."""
    kinds = torch.arange(classes, device=targets.valid.device)[:, None, None]
    return ((kinds == targets.classes) & targets.valid).any(-1).T

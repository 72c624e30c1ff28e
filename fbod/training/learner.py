"""One peer in training: its detector, its optimizer and its step."""

from collections.abc import Mapping

import torch
from torch import Tensor

from fbod.data.augmentation import Augmentation
from fbod.data.batches import Batch
from fbod.models import Detector, Prediction, Targets
from fbod.recipe import Recipe
from fbod.runner import Runner, Weights

OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}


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
        self._loss = self._compiled(self.detector.loss)
        self._lr, self._loss_sum = torch.zeros((), device=device), torch.zeros((), device=device)
        self._optimizer = OPTIMIZERS[recipe.optimizer](
            self.detector.parameters(),
            lr=self._lr,
            weight_decay=recipe.weight_decay,
            fused=True,
            capturable=device.type == "cuda",
        )
        # Made now rather than at the first step, so that a checkpoint can be copied into them.
        self._moments: Weights = {}
        for name, parameter in self.detector.named_parameters():
            state = self._optimizer.state[parameter]
            state["step"] = torch.zeros((), device=device)
            state["exp_avg"], state["exp_avg_sq"] = (torch.zeros_like(parameter) for _ in range(2))
            self._moments |= {f"optimizer.{name}.{key}": value for key, value in state.items()}

    def restart(self, weights: Mapping[str, Tensor]) -> None:
        """Begin a stage from `weights`, with a fresh optimizer."""
        self.load(weights)
        with self.lane.entered():
            for tensor in (*self._moments.values(), self._loss_sum):
                tensor.zero_()

    def checkpoint(self) -> Weights:
        return self._saved(self.detector.state_dict() | self._moments)

    def resume(self, checkpoint: Mapping[str, Tensor]) -> None:
        with self.lane.entered():
            for name, tensor in (self.detector.state_dict() | self._moments).items():
                tensor.copy_(checkpoint[name])

    def step(self, batch: Batch, weights: Tensor, lr: float) -> None:
        """Learn from `batch` with (B, M) `weights`."""
        self._set_lr(lr)
        self.lane.call(self._step, weights.to(self.device), *batch)

    def look(self, batch: Batch) -> Tensor:
        """Begin a step, and return the (2, B, M) confidence and loss of its forward pass."""
        return self.lane.call(self._look, *batch)

    def finish(self, weights: Tensor, lr: float) -> None:
        """End the step that `look` began."""
        self._set_lr(lr)
        self.lane.call(self._update, weights.to(self.device))

    def take_loss(self) -> float:
        """Return the sum of the losses since this was last called."""
        with self.lane.entered():
            total = self._loss_sum.item()
            self._loss_sum.zero_()
        return total

    def _set_lr(self, lr: float) -> None:
        with self.lane.entered():
            self._lr.fill_(lr)

    def _step(self, weights: Tensor, *batch: Tensor) -> None:
        self._forward(Batch._make(batch))
        self._update(weights)

    def _look(self, *batch: Tensor) -> Tensor:
        prediction, targets = self._forward(Batch._make(batch))
        with torch.no_grad():
            return self._box_scores(Prediction(*(part.detach() for part in prediction)), targets)

    def _forward(self, batch: Batch) -> tuple[Prediction, Targets]:
        self._set_training(True)
        inputs = self._augment(batch.windows, batch.effects, self.detector.encode)
        targets = Targets(batch.boxes, batch.valid, batch.longest_side)
        self._begun = self._predict_training(inputs), targets
        return self._begun

    def _update(self, weights: Tensor) -> None:
        loss = self._loss(*self._begun, weights)
        del self._begun
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._loss_sum += loss.detach()

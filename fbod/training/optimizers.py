"""Optimizers whose state exists from the start, so that it can be zeroed, saved and copied into.

They call torch's functions, since making one of its classes imports the compiler, in over a second.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from fbod.models.recipe import Recipe

SGD: Any = {"momentum": 0.9, "dampening": 0, "nesterov": False}
ADAM: Any = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}


class Optimizer:
    def __init__(self, parameters: Mapping[str, Tensor], recipe: Recipe, lr: Tensor) -> None:
        self._parameters, self._recipe, self._lr = parameters, recipe, lr
        self._keys = (
            ["momentum_buffer"] if recipe.optimizer == "sgd" else ["exp_avg", "exp_avg_sq", "step"]
        )
        self.state = {
            f"optimizer.{name}.{key}": torch.zeros_like(lr if key == "step" else parameter)
            for name, parameter in parameters.items()
            for key in self._keys
        }

    @torch.no_grad()
    def step(self) -> None:
        """Move the parameters that have a gradient, and clear that."""
        moved = {name: each for name, each in self._parameters.items() if each.grad is not None}
        parameters: Any = list(moved.values())
        gradients = [each.grad for each in parameters]
        state: Any = [
            [self.state[f"optimizer.{name}.{key}"] for name in moved] for key in self._keys
        ]
        recipe = self._recipe
        options: Any = {
            "lr": self._lr,
            "weight_decay": recipe.weight_decay,
            "fused": True,
            "maximize": False,
        }
        if recipe.optimizer == "sgd":
            sgd(parameters, gradients, state[0], **options, **SGD)
        else:
            options |= {
                "capturable": self._lr.is_cuda,
                "decoupled_weight_decay": recipe.optimizer == "adamw",
            }
            adam(parameters, gradients, state[0], state[1], [], state[2], **options, **ADAM)
        for each in parameters:
            each.grad = None

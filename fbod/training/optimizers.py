"""Optimizers whose state exists from the start, so that it can be zeroed, saved and copied into."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from fbod.models.recipe import Recipe

MOMENTUM = 0.9


def make_optimizer(
    parameters: Mapping[str, Tensor], recipe: Recipe, lr: Tensor
) -> tuple[torch.optim.Optimizer, dict[str, Tensor]]:
    """Return the optimizer, and its state by name."""
    options: Any = {"lr": lr, "weight_decay": recipe.weight_decay, "fused": True}
    if recipe.optimizer == "sgd":
        optimizer: Any = torch.optim.SGD(parameters.values(), momentum=MOMENTUM, **options)
    else:
        adam = torch.optim.Adam if recipe.optimizer == "adam" else torch.optim.AdamW
        optimizer = adam(parameters.values(), capturable=lr.is_cuda, **options)
    named: dict[str, Tensor] = {}
    for name, parameter in parameters.items():
        state = optimizer.state[parameter]
        if recipe.optimizer == "sgd":
            state["momentum_buffer"] = torch.zeros_like(parameter)
        else:
            state["step"] = torch.zeros_like(lr)
            state["exp_avg"], state["exp_avg_sq"] = (torch.zeros_like(parameter) for _ in range(2))
        named |= {f"optimizer.{name}.{key}": value for key, value in state.items()}
    return optimizer, named

from functools import partial

import pytest
import torch

from fbod import Recipe
from fbod.training.optimizers import Optimizer

TORCHS = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}


@pytest.mark.parametrize("name", TORCHS)
def test_steps_are_those_of_torchs_classes(name):
    drawn = torch.randn(4, 2, 5, generator=torch.Generator().manual_seed(0))
    ours, theirs = ([row.clone().requires_grad_() for row in drawn[0]] for _ in range(2))
    optimizer = Optimizer(
        dict(zip("ab", ours, strict=True)),
        Recipe(optimizer=name, weight_decay=0.1),
        torch.tensor(0.05),
    )
    reference = TORCHS[name](theirs, lr=0.05, weight_decay=0.1)
    for targets, learning in zip(drawn[1:], (2, 1, 2), strict=True):  # once, one is frozen
        for parameters in (ours, theirs):
            (torch.stack(parameters[:learning]) - targets[:learning]).square().sum().backward()
        optimizer.step()
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours, theirs)

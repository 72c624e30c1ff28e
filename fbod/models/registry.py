"""Detectors by name. As with strategies, the function's parameters are its keys in YAML."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch

from fbod.models.detector import Detector
from strategies.registry import Registry

MODELS = Registry("model")
register_model = MODELS.register


@dataclass(frozen=True)
class ModelSpec:
    name: str
    options: dict[str, Any] = field(default_factory=dict)

    def build(self, seed: int = 0) -> Detector:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return MODELS[self.name].function(**self.options)

    def outline(self) -> Detector:
        """Return the detector without memory for its weights, to ask how it wants to train."""
        return _outline(self.name, tuple(self.options.items()))


@cache
def _outline(name: str, options: tuple[tuple[str, Any], ...]) -> Detector:
    with torch.device("meta"):
        return MODELS[name].function(**dict(options))

"""Detectors by name. As with strategies, the function's parameters are its keys in YAML."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, get_origin

import torch
from pydantic import TypeAdapter
from torch.overrides import TorchFunctionMode

from fbod.models.detector import Detector
from strategies.registry import Registry

MODELS = Registry("model")
register_model = MODELS.register


@dataclass(frozen=True)
class ModelSpec:
    name: str
    options: dict[str, Any] = field(default_factory=dict)

    def build(self, seed: int = 0, classes: int = 1, classifiers: int = 1) -> Detector:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            detector = MODELS[self.name].function(**self.options)
            detector.fit_heads(classes, classifiers)
            return detector

    def checked(self) -> "ModelSpec":
        """Refuse options outside their bounds, which a stranger's model folder might hold."""
        parameters = MODELS[self.name].parameters
        for key, value in self.options.items():
            if get_origin(parameters[key].annotation) is Annotated:
                TypeAdapter(parameters[key].annotation).validate_python(value)
        return self

    def outline(self) -> Detector:
        """Return the detector without memory for its weights, to ask how it wants to train."""
        return _outline(self.name, tuple(self.options.items()))


@contextmanager
def without_weights() -> Iterator[None]:
    with torch.device("meta"), _NoRandomStart():
        yield


class _NoRandomStart(TorchFunctionMode):
    """Drawing normal numbers on the meta device imports torch's compiler, which takes seconds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.nn.init.normal_, torch.Tensor.normal_):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))


@cache
def _outline(name: str, options: tuple[tuple[str, Any], ...]) -> Detector:
    with without_weights():
        return MODELS[name].function(**dict(options))

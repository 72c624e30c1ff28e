"""Detectors by name. As with strategies, the function's parameters are its keys in YAML."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from fbod.media.context import MAX_REACH
from fbod.models.detector import Detector
from strategies.checks import check_keys
from strategies.errors import InputError
from strategies.registry import Registry

MODELS = Registry("model")
register_model = MODELS.register
DRAWS = (
    *(torch.nn.init.normal_, torch.nn.init.uniform_, torch.nn.init.kaiming_uniform_),
    *(torch.Tensor.normal_, torch.Tensor.uniform_),
)
_meta_models: dict[str, Detector] = {}


@dataclass(frozen=True)
class ModelSpec:
    name: str
    options: dict[str, Any] = field(default_factory=dict)

    def build(self, seed: int = 0, classes: int = 1, classifiers: int = 1) -> Detector:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            detector = self._create()
            detector.fit_heads(classes if detector.many_classes else 1, classifiers)
            return detector

    def relocated(self, files: list[Path]) -> "ModelSpec":
        """A stored trial names its weights where they once lay. `files` are where they lie now."""
        stored = Path(str(self.options.get("weights")))
        likely = [file for file in files if file.name == stored.name] or files
        if not stored.is_absolute() or len(likely) != 1:
            return self
        return replace(self, options=self.options | {"weights": str(likely[0])})

    def meta_model(self) -> Detector:
        """Return the detector without memory for its weights, to ask how it wants to train."""
        if repr(self) not in _meta_models:  # by its text, since an option may be a list
            with without_weights():
                _meta_models[repr(self)] = self._create()
        return _meta_models[repr(self)]

    def _create(self) -> Detector:
        model = MODELS[self.name]
        check_keys(self.options, model.parameters)
        detector = model.call(self.options)
        if detector.reach not in range(MAX_REACH + 1):
            raise InputError(
                f"{self.name} has a reach of {detector.reach}, but a model sees from 0 to "
                f"{MAX_REACH} frames on each side."
            )
        return detector


@contextmanager
def without_weights() -> Iterator[None]:
    with torch.device("meta"), _NoRandomStart():
        yield


class _NoRandomStart(TorchFunctionMode):
    """Drawing random numbers on the meta device imports torch's compiler, which takes seconds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in DRAWS:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))

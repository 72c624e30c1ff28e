"""A timm network as a source of feature maps, and its ImageNet weights."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from fbod.models.hub import hub_weights
from strategies.errors import InputError

PRETRAINED = "imagenet"
STRIDES = (8, 16, 32)
FROZEN_STRIDE = 4  # pretrained layers up to here never change


class Backbone(nn.Module):
    """`weights` is `PRETRAINED`, a file, or None to start from scratch."""

    def __init__(self, name: str, weights: str | None) -> None:
        super().__init__()
        self._name, self._weights = name, weights
        self.network = self._create()
        levels = self.network.feature_info
        if not set(STRIDES) <= set(levels.reduction()):
            raise InputError(f"The backbone {name!r} has no maps at strides 8, 16 and 32.")
        self._chosen = [levels.reduction().index(stride) for stride in STRIDES]
        self.channels = [levels.channels()[level] for level in self._chosen]
        config = self.network.pretrained_cfg
        self.mean, self.std = config["mean"], config["std"]
        if weights:
            self._freeze_early_layers()

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = self.network(x)
        return [maps[level] for level in self._chosen]

    def train(self, mode: bool = True) -> "Backbone":
        """Batches of two would spoil the pretrained statistics of BatchNorm."""
        return super().train(mode and not self._weights)

    def pretrain(self) -> None:
        if file := self.fetch():
            try:
                loaded = self._create(pretrained=True, pretrained_cfg_overlay={"file": str(file)})
            except Exception as error:  # of many kinds, by the file's format
                cause = str(error).partition("\n")[0]
                raise InputError(f"{file}: not weights of {self._name} ({cause})") from error
            self.network.load_state_dict(loaded.state_dict())

    def fetch(self) -> Path | None:
        """Return the file of weights."""
        if self._weights != PRETRAINED:
            if self._weights and not Path(self._weights).is_file():
                raise InputError(f"{self._weights}: model.weights names no file.")
            return Path(self._weights) if self._weights else None
        way_out = "Set model.weights to a file of them, or to null to start from scratch."
        return hub_weights(self.network.pretrained_cfg.get("hf_hub_id"), self._name, way_out)

    def _create(self, **options: Any) -> Any:
        import timm  # seconds to import

        # timm would take a name with a colon for a place to fetch a network from.
        if ":" in self._name or not timm.is_model(self._name):
            raise InputError(f"timm has no network called {self._name!r}.")
        try:
            return timm.create_model(self._name, features_only=True, **options)
        except RuntimeError as error:
            raise InputError(f"{self._name} cannot be a backbone: {error}") from error

    def _freeze_early_layers(self) -> None:
        # timm joins some modules' names with "_" when it flattens a network.
        early = tuple(
            level["module"].replace(".", "_") + "_"
            for level in self.network.feature_info.info
            if level["reduction"] <= FROZEN_STRIDE
        )
        frozen = False
        for name, parameter in reversed(list(self.network.named_parameters())):
            frozen = frozen or name.replace(".", "_").startswith(early)
            parameter.requires_grad_(not frozen)

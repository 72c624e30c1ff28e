"""A trained detector with all that using it needs, and its folder on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from fbod.data.clip import Clip
from fbod.data.frameset import FrameSet
from fbod.device import best_device
from fbod.errors import InputError
from fbod.evaluation.evaluate import evaluate
from fbod.evaluation.metrics import Matches, Protocol
from fbod.models import MODELS, ModelSpec
from fbod.runner import Runner, Weights
from fbod.storage import FORMAT_VERSION, published, read_json, write_json


@dataclass(frozen=True)
class TrainedModel:
    model: ModelSpec
    size: tuple[int, int]  # what frames are fitted into
    peers: list[Weights]
    detecting_peer: int = 0
    classes: list[str] | None = None  # the label names that it was told to take for the object
    protocol: Protocol = "standard"

    def runner(self, device: torch.device | None = None) -> Runner:
        runner = Runner(self.model.build(), device or best_device())
        runner.load(self.peers[self.detecting_peer])
        return runner

    def matches(self, clips: Sequence[Clip]) -> Matches:
        return evaluate([self.runner()], FrameSet(clips, self.size))[0]

    def evaluate(self, clips: Sequence[Clip]) -> dict[str, float]:
        """Return `ap50`, `ap75`, `ap`, `fdr` and `recall` on `clips`."""
        return self.matches(clips).metrics(self.protocol)

    def save(self, folder: Path | str) -> None:
        for number, weights in enumerate(self.peers):
            save_weights(Path(folder, f"peer-{number}.safetensors"), weights)
        description = {
            "model": self.model.name,
            "options": self.model.options,
            "size": self.size,
            "peers": len(self.peers),
            "detecting_peer": self.detecting_peer,
            "classes": self.classes,
            "protocol": self.protocol,
        }
        write_json(Path(folder, "model.json"), description)


def load_model(folder: Path | str) -> TrainedModel:
    """Load a folder such as a search's `best/`. It holds only numbers and JSON, never code."""
    path = Path(folder, "model.json")
    stored = read_json(path)
    if "model" in stored and stored["model"] not in MODELS:
        raise InputError(
            f"{path}: the model {stored['model']!r} is a plug-in's. Name its file with --plugin."
        )
    try:
        model = ModelSpec(stored["model"], stored["options"])
        peers = [load_file(Path(folder, f"peer-{n}.safetensors")) for n in range(stored["peers"])]
        model.build().load_state_dict(peers[stored["detecting_peer"]])
        width, height = stored["size"]
        details = (stored[key] for key in ("detecting_peer", "classes", "protocol"))
        return TrainedModel(model, (width, height), peers, *details)
    except (OSError, LookupError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{folder}: the model is damaged or incomplete ({error}).") from error


def save_weights(path: Path, weights: Weights) -> None:
    with published(path) as draft:
        save_file(weights, draft, {"format_version": str(FORMAT_VERSION)})

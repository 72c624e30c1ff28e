"""A stage between two epochs, on disk."""

from pathlib import Path

import torch
from safetensors import safe_open

from fbod.storage.formats import read_tensors, write_tensors
from fbod.training.loop import Stage
from strategies import Boxes

BOX_WEIGHTS = "ledger"  # their key in the file


def save_checkpoint(path: Path, stage: Stage, epochs_done: int) -> None:
    parts = {str(number): peer.checkpoint() for number, peer in stage.peers.items()}
    parts[BOX_WEIGHTS] = stage.box_weights.tensors()
    parts |= {f"boxes-{peer}": vars(boxes) for peer, boxes in enumerate(stage.relabelled)}
    flat = {
        f"{part}/{name}": t.clone(memory_format=torch.contiguous_format)
        for part, tensors in parts.items()
        for name, t in tensors.items()
    }
    write_tensors(path, flat, epochs=str(epochs_done))


def resume_checkpoint(path: Path, stage: Stage) -> int:
    """Put `stage` back where the checkpoint left it, if there is one. Return the epochs done."""
    if not path.exists():
        return 0
    parts: dict[str, dict] = {}
    for key, tensor in read_tensors(path).items():
        part, _, name = key.partition("/")
        parts.setdefault(part, {})[name] = tensor
    for number, peer in stage.peers.items():
        peer.resume(parts[str(number)])
    for name, tensor in parts[BOX_WEIGHTS].items():
        setattr(stage.box_weights, name, tensor.clone())
    stage.relabelled[:] = [Boxes(**parts[part]) for part in sorted(parts) if "boxes" in part]
    with safe_open(path, "pt") as file:
        return int(file.metadata()["epochs"])

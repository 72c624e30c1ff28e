"""Choosing between the GPU and the CPU."""

import logging
import warnings

import torch

from fbod.errors import first_line


def best_device() -> torch.device:
    """Return the GPU if a kernel runs on it, and else the CPU."""
    if gpu_count():
        try:
            torch.ones(1, device="cuda").add(1).item()
            return torch.device("cuda")
        except RuntimeError as error:
            _warn_of_unusable_gpu(str(error))
    return torch.device("cpu")


def gpu_count() -> int:
    """Count the cards that torch can open, without taking memory on any."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        listed = torch.cuda.device_count()  # this asks the driver's monitor, not CUDA
        if not listed or torch.cuda.is_available():
            return listed
    _warn_of_unusable_gpu(str(caught[-1].message) if caught else "CUDA does not start")
    return 0


def _warn_of_unusable_gpu(cause: str) -> None:
    logging.getLogger("fbod").warning(
        "The GPU cannot be used, so this runs on the CPU. PyTorch says: %s", first_line(cause)
    )


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

"""Pretrained weights from Hugging Face."""

import logging
from pathlib import Path

from strategies.errors import InputError

FILE = "model.safetensors"


def hub_weights(repository: str, name: str, way_out: str) -> Path:
    """Return their file. Only if it is not on this machine does anything go out."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    if repository and isinstance(cached := try_to_load_from_cache(repository, FILE), str):
        return Path(cached)
    logging.getLogger("fbod").warning(
        "Downloading the ImageNet weights of %s from huggingface.co.", name
    )
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        return Path(hf_hub_download(repository, FILE))
    except Exception as error:  # the hub's client raises many kinds
        raise InputError(
            f"The weights of {name} cannot be downloaded ({type(error).__name__}). {way_out}"
        ) from error

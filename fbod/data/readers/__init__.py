"""One reader per layout. Each gives clips by split name, or nothing for another layout."""

from pathlib import Path

from fbod.data.clip import Clip
from fbod.data.readers import fbd_sv, matlab
from fbod.errors import InputError


def read_clips(root: Path, notes: list[str]) -> dict[str, list[Clip]]:
    """Read the data set at `root`, adding to `notes` a count of whatever is left out."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder.")
    for reader in (fbd_sv, matlab):
        if splits := reader.read(root, notes):
            return splits
    raise InputError(
        f"{root}: no labelled footage found. Expected labels/train/CLIP_000000.xml beside "
        "videos/train/ or images/train/, or train/CLIP.mp4 beside train/CLIP_LABELS.mat."
    )

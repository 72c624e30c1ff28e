"""Setting footage aside for selection or test, where a data set does not."""

from pathlib import Path

import numpy as np

from fbod.labels.clip import Clip
from fbod.media.context import WINDOW
from fbod.storage.hashes import digest
from strategies.errors import InputError

HELD_OUT_SHARE = 0.2
GAP_SHARE = 0.05  # of a clip that is cut in two, up to a second

Parts = tuple[list[Clip], list[Clip]]  # what is left, and what is set aside


def hold_out(clips: list[Clip], role: str, root: Path, notes: list[str]) -> Parts:
    """Split whole clips by a hash of their names, so that adding clips moves none of them."""
    draws = {clip.name: int(digest(role, clip.name)[:8], 16) / 2**32 for clip in clips}
    with_boxes = sorted(draws[clip.name] for clip in clips if len(clip.boxes))
    if len(with_boxes) < 2:
        return _hold_out_the_end(clips, role, root, notes)
    limit = min(max(HELD_OUT_SHARE, with_boxes[0]), with_boxes[-2])
    held = [clip for clip in clips if draws[clip.name] <= limit]
    notes.append(f"Set {len(held)} of {len(clips)} training clips aside for {role}.")
    return [clip for clip in clips if draws[clip.name] > limit], held


def _hold_out_the_end(clips: list[Clip], role: str, root: Path, notes: list[str]) -> Parts:
    """Cut the only clip with boxes in time, with a gap so that the parts share no window."""
    for clip in (clip for clip in clips if len(clip.boxes)):
        boxed = np.unique(clip.boxes["frame"])
        start = boxed[int(len(boxed) * (1 - HELD_OUT_SHARE))]
        gap = max(len(WINDOW), min(clip.footage.rate, GAP_SHARE * (boxed[-1] - boxed[0])))
        if boxed[0] <= start - gap:
            notes.append(
                f"Set {clip.name} aside for {role} from frame {start} on, as there is no other "
                "clip with boxes. It shows the scene that is trained on, so expect less elsewhere."
            )
            left = clip.only(clip.frames[clip.frames <= start - gap])
            held = clip.only(clip.frames[clip.frames >= start])
            return [left if each is clip else each for each in clips], [held]
    raise InputError(
        f"{root}: too few training frames with boxes to set some aside for {role}. Label more, or "
        "for photographs that look alike, set data.stills to true."
    )

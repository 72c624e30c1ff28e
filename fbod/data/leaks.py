"""Footage that is in two splits, which would flatter the results."""

from collections.abc import Sequence

from fbod.labels.clip import Clip
from fbod.media.footage import Images, is_still
from fbod.storage.cache import content_key
from strategies.errors import InputError


def refuse_leaks(splits: Sequence[Sequence[Clip]]) -> None:
    by_content: dict[str, tuple[int, Clip]] = {}
    by_name: dict[str, tuple[int, Clip]] = {}
    for split, clips in enumerate(splits):
        for clip in clips:
            first_split, first = by_content.setdefault(
                content_key(clip.footage.files), (split, clip)
            )
            if first_split != split and first.footage is not clip.footage:  # else cut in time
                raise InputError(
                    f"{first.footage.files[0]} and {clip.footage.files[0]} are the same footage "
                    "in two splits, which would flatter the results. Keep each clip in one."
                )
            first_split, first = by_name.setdefault(clip.name, (split, clip))
            if first_split != split and _interleaved(first, clip):
                raise InputError(
                    f"{first.footage.files[0]} and {clip.footage.files[0]} are frames of one clip "
                    "in two splits, which would flatter the results. Keep each clip in one, or "
                    "if these are separate photographs, set data.stills to true."
                )


def _interleaved(a: Clip, b: Clip) -> bool:
    """Whether one run of images was dealt out frame by frame."""
    if not all(isinstance(c.footage, Images) and not is_still(c.footage) for c in (a, b)):
        return False
    overlap = a.frames[0] < b.frames[-1] and b.frames[0] < a.frames[-1]
    return bool(overlap) and set(a.frames).isdisjoint(b.frames)

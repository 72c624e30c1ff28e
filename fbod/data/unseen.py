"""The footage of a data set on which a trained model can fairly be tested."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from fbod.data.splitting import HoldOut, hold_out_the_end
from fbod.diagnostics import Diagnostics
from fbod.labels.assembly import Layout
from fbod.labels.clip import Clip
from fbod.labels.labelled_frames import LabelledFrames
from fbod.labels.reading import Conventions, class_names, cleaned, read_splits
from fbod.media.files import folded
from strategies.errors import InputError


def read_test_clips(
    path: Path | str,
    classes: Collection[str] | None,
    studied: LabelledFrames,
    diagnostics: Diagnostics,
    hold_out: HoldOut,
    **layout: Any,
) -> list[Clip]:
    """Return what a model may be tested on: the test split, or without one all new footage.

    `hold_out` divides unsplit footage for a model with no record of what it has `studied`.
    """
    root = Path(path).resolve()
    splits = read_splits(root, Layout(**layout), diagnostics, Conventions())
    found = class_names(splits)
    names = [name for name in found if folded(name) in map(folded, classes or found)]
    if len(found) > 1 if classes is None else found and not names:
        raise InputError(
            f"{root}: the labels name {', '.join(found)}, and the model was trained on "
            f"{', '.join(classes or ['one class'])}."
        )
    splits = cleaned(splits, names, diagnostics.left_out)
    clips = splits.get("test") or splits.get("val") or []
    if not clips and studied.spans:
        clips = _new(splits.get("train", []), studied, diagnostics)
    elif not clips:
        _, clips = hold_out(splits.get("train", []), "test", root, diagnostics.remarks)
        diagnostics.remarks.append("To test on all of it, put it in a folder called test.")
    if not studied.spans:
        diagnostics.remarks.append(
            "This model has no record of what it was trained on. If these clips were part of "
            "that, the figures flatter it."
        )
    unseen = []
    for clip in clips:
        new = np.setdiff1d(clip.frames, list(studied.frames_of(clip.footage)))
        known = len(clip.frames) - len(new)
        diagnostics.left_out["frames that the model was trained or selected on"] += known
        if len(new):
            unseen.append(clip.only(new.astype(clip.frames.dtype)))
    if not unseen:
        raise InputError(f"{root}: the model was trained or selected on all of its test frames.")
    return unseen


def _new(clips: list[Clip], studied: LabelledFrames, diagnostics: Diagnostics) -> list[Clip]:
    """Return the clips that are new to the model, or if none has a box, the ends of the others."""
    known = [studied.frames_of(clip.footage) for clip in clips]
    new = [clip for clip, frames in zip(clips, known, strict=True) if not frames]
    if not any(len(clip.boxes) for clip in new):
        for clip, frames in zip(clips, known, strict=True):
            if frames and max(frames) < clip.frames[-1]:
                new += hold_out_the_end([clip], "test", clip.footage.path, [])[1]
    diagnostics.left_out["clips that the model was trained or selected on"] += len(clips) - len(new)
    return new

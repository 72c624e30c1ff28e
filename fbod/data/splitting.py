"""Setting footage aside for selection or test, where a data set does not."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from fbod.data.leaks import refuse_leaks, shared_scenes
from fbod.data.scenes import scenes_of, source_of
from fbod.diagnostics import Diagnostics
from fbod.labels.assembly import Layout
from fbod.labels.clip import Clip
from fbod.media.context import WINDOW
from fbod.media.footage import is_still
from fbod.storage.hashes import digest
from strategies.errors import InputError

SPLITS = ("train", "val", "test")
LEAST_SHARE, HELD_OUT_SHARE, MOST_SHARE = 0.12, 0.2, 0.45
GAP_SHARE = 0.05  # of a clip that is cut in two, up to a second
# By role: from how many clips on it gets three, which a verdict takes, and from how many two.
ENOUGH_FOR = {"test": (7, 7), "selection": (10, 5)}


Parts = tuple[list[Clip], list[Clip]]  # what is left, and what is set aside
HoldOut = Callable[[list[Clip], str, Path, list[str]], Parts]


def divide_by_scene(
    splits: dict[str, list[Clip]], root: Path, layout: Layout, diagnostics: Diagnostics
) -> list[list[Clip]]:
    """Check the data set's own splits, and make those that it lacks."""
    placed = [(split, clip) for split in SPLITS for clip in splits.get(split, [])]
    clips = [clip for _, clip in placed]
    scenes = scenes_of(clips, layout.groups, root)
    with diagnostics.catching_faults():
        refuse_leaks(placed, scenes, layout)
        diagnostics.remarks += shared_scenes(placed, scenes)
    by_name = {c.name: scene for (s, c), scene in zip(placed, scenes, strict=True) if s == "train"}
    return roles_of(splits, partial(hold_out, scenes=by_name), root, diagnostics.remarks)


def roles_of(
    splits: dict[str, list[Clip]], hold_out: HoldOut, root: Path, notes: list[str]
) -> list[list[Clip]]:
    """Return the clips to train, select and test on."""
    train, selection, test = (splits.get(name, []) for name in SPLITS)
    if not test:
        selection, test = [], selection
    if not test:
        train, test = hold_out(train, "test", root, notes)
    if not selection:
        train, selection = hold_out(train, "selection", root, notes)
    return [train, selection, test]


def draw(role: str, clip: Clip) -> float:
    """By a hash of its name, so that adding clips moves few others."""
    return int(digest(role, clip.name)[:8], 16) / 2**32


def hold_out(
    clips: list[Clip], role: str, root: Path, notes: list[str], scenes: Mapping[str, int]
) -> Parts:
    """Set whole scenes aside: about a fifth of the clips. `scenes` has each clip's, by its name."""
    by_scene = defaultdict(list)
    for clip in clips:
        by_scene[scenes[clip.name]].append(clip)
    groups = sorted(by_scene.values(), key=lambda group: draw(role, group[0]))
    boxed = _with_boxes(clips)
    least = 1 + sum(boxed >= enough for enough in ENOUGH_FOR[role])
    wanted, most = max(least, round(LEAST_SHARE * boxed)), max(least, MOST_SHARE * boxed)
    if sum(bool(_with_boxes(group)) for group in groups) < 2:
        if boxed < 2:
            return hold_out_the_end(clips, role, root, notes)
        return _hold_out_the_last(clips, max(least, round(HELD_OUT_SHARE * boxed)), role, notes)
    held, count = [], 0
    for group in groups:
        more = _with_boxes(group)
        is_due = draw(role, group[0]) <= HELD_OUT_SHARE or count < wanted
        if is_due and count + more <= min(most, boxed - 1):
            held.append(group)
            count += more
    if not count:
        held.append(min(filter(_with_boxes, groups), key=_with_boxes))
    names = {clip.name for group in held for clip in group}
    among = f", as {len(held)} of {len(groups)} scenes" if len(groups) < len(clips) else ""
    notes.append(f"Set {len(names)} of {len(clips)} training clips aside for {role}{among}.")
    return [c for c in clips if c.name not in names], [c for c in clips if c.name in names]


def _with_boxes(clips: list[Clip]) -> int:
    return sum(bool(len(clip.objects)) for clip in clips)


def _hold_out_the_last(clips: list[Clip], count: int, role: str, notes: list[str]) -> Parts:
    """Cut one scene once. Cameras name their files in the order of time."""

    def in_time(clip: Clip) -> list[str]:
        return [
            part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", clip.name)
        ]

    ordered = sorted(clips, key=in_time)
    boxed = [number for number, clip in enumerate(ordered) if len(clip.objects)]
    cuts = [n for n in boxed[1:] if (source_of(ordered[n]) or n) != source_of(ordered[n - 1])]
    start = boxed[-count]
    if is_still(clips[0].footage) and cuts:  # never between a photograph and its copies
        start = min(cuts, key=lambda cut: abs(cut - start))
    notes.append(
        f"All training clips show one scene, so {role} takes the last {len(clips) - start}, from "
        f"{ordered[start].name} on. Expect less elsewhere."
    )
    return ordered[:start], ordered[start:]


def hold_out_the_end(clips: list[Clip], role: str, root: Path, notes: list[str]) -> Parts:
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

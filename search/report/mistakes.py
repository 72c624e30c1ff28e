"""Examples of what the delivered detector gets wrong, and right, at its own threshold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fbod.labels.clip import Clip
from fbod.media.boxes import overlaps
from search.report.pictures import FALSE, LABEL, TRUE, thumbnails
from search.results.delivery import Delivery

SHOWN = 8


@dataclass(frozen=True)
class Examples:
    title: str
    total: int
    pictures: list[tuple[str, str]]  # an image, and its file and frame


def examples(delivery: Delivery, clips: Sequence[Clip]) -> list[Examples]:
    found = delivery.detections
    is_true = found["found_grade"] >= 0
    kinds = {
        "False alarms": (found[~is_true], FALSE),
        "Misses": (_missed(found[is_true], clips), LABEL),
        "Found": (found[is_true][::-1], TRUE),
    }
    chosen = {title: _varied(records) for title, (records, _) in kinds.items()}
    shown = [
        (clips[record["clip"]], int(record["frame"]), record["corners"], kinds[title][1])
        for title, records in chosen.items()
        for record in records
    ]
    places = (f"{clip.footage.file_of(frame).name}, frame {frame}" for clip, frame, *_ in shown)
    pictures = zip(thumbnails(shown), places, strict=True)
    return [
        Examples(title, len(kinds[title][0]), [next(pictures) for _ in records])
        for title, records in chosen.items()
    ]


def _missed(hits: np.ndarray, clips: Sequence[Clip]) -> np.ndarray:
    """Return the labels that no detection has found, as records like `hits`."""
    missed = []
    for number, clip in enumerate(clips):
        labels, own = clip.objects, hits[hits["clip"] == number]
        free = np.ones(len(labels), bool)
        starts, ends = (
            labels["frame"].searchsorted(own["frame"], side) for side in ("left", "right")
        )
        for hit, start, end in zip(own, starts, ends, strict=True):
            near = labels[start:end]
            shares = overlaps(hit["corners"], near["corners"]) * (near["class"] == hit["class"])
            free[start + (shares * free[start:end]).argmax()] = False
        records = np.zeros(free.sum(), hits.dtype)
        records["clip"], records["frame"] = number, labels["frame"][free]
        records["corners"] = labels["corners"][free]
        missed.append(np.roll(records, len(records) // 2))  # a clip's first frames are not typical
    return np.concatenate(sorted(missed, key=len, reverse=True))


def _varied(records: np.ndarray) -> np.ndarray:
    """Take each clip's first before any clip's second: one mistake lasts for many frames."""
    taken: Counter[int] = Counter()
    turns = []
    for clip in records["clip"].tolist():
        turns.append(taken[clip])
        taken[clip] += 1
    return records[np.argsort(turns, kind="stable")[:SHOWN]]

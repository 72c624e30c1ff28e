"""Deciding which detections are true, under VOC's rule and COCO's, without a loop over frames."""

import numpy as np
import torch

from fbod.models.geometry import iou

DETECTION = np.dtype([("window", "i4"), ("corners", "f4", 4), ("score", "f4"), ("class", "i2")])

VOC_IOU, LOOSE_IOU = 0.5, 0.2
COCO_IOUS = np.linspace(0.5, 0.95, 10)
COCO_DETECTIONS = 100  # per frame and class
PAIRS_AT_ONCE = 2**20

PAIR = np.dtype([("detection", "i8"), ("box", "i8"), ("iou", "f8")])


def overlapping_pairs(
    found: np.ndarray, groups: np.ndarray, box_groups: np.ndarray, boxes: np.ndarray
) -> np.ndarray:
    """Return the PAIR records of one group (a window and class) that overlap enough for some rule.

    They come by detection, then by falling IoU. `box_groups` must be sorted.
    """
    first = box_groups.searchsorted(groups)
    counts = box_groups.searchsorted(groups, side="right") - first
    cuts = np.flatnonzero(np.diff(counts.cumsum() // PAIRS_AT_ONCE)) + 1
    parts = []
    for detections in np.split(np.arange(len(found)), cuts):
        pairs = np.empty(counts[detections].sum(), PAIR)
        detection = pairs["detection"] = detections.repeat(counts[detections])
        box = pairs["box"] = first[detection] + rank_in_runs(detection)
        corners = (
            torch.from_numpy(c.astype(float)) for c in (found["corners"][detection], boxes[box])
        )
        pairs["iou"] = iou(*corners).numpy()
        parts.append(pairs[pairs["iou"] > LOOSE_IOU])
    pairs = np.concatenate(parts)
    return pairs[np.lexsort((-pairs["iou"], pairs["detection"]))]


def on_ignored(pairs: np.ndarray, detections: int, ignored: np.ndarray) -> np.ndarray:
    """Mark the detections whose best box is one to ignore: under VOC's rule they do not count."""
    best = pairs[(rank_in_runs(pairs["detection"]) == 0) & (pairs["iou"] > VOC_IOU)]
    return np.isin(np.arange(detections), best["detection"][ignored[best["box"]]])


def match_voc(pairs: np.ndarray, detections: int, threshold: float) -> np.ndarray:
    """Return the box that each detection finds, or -1. It tries only the one it overlaps most.

    Detections are numbered by group, then by falling score.
    """
    best = pairs[(rank_in_runs(pairs["detection"]) == 0) & (pairs["iou"] > threshold)]
    winners = best[np.unique(best["box"], return_index=True)[1]]
    boxes = np.full(detections, -1)
    boxes[winners["detection"]] = winners["box"]
    return boxes


def match_coco(pairs: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return (detections, 10): at each of COCO's thresholds, whether it finds a box still free."""
    pairs = pairs[pairs["iou"] >= COCO_IOUS[0]]
    # Of equal overlaps, pycocotools takes the last box.
    pairs = pairs[np.lexsort((-pairs["box"], -pairs["iou"], pairs["detection"]))]
    hits = np.zeros((len(groups), len(COCO_IOUS)), bool)
    taken = np.zeros((pairs["box"].max(initial=0) + 1, len(COCO_IOUS)), bool)
    # A group's pairs must be tried in order, but all groups can take their turns together.
    turns = rank_in_runs(groups[pairs["detection"]])
    by_turn = pairs[turns.argsort(kind="stable")]
    for turn in np.split(by_turn, np.bincount(turns).cumsum()[:-1]):
        detection, box = turn["detection"], turn["box"]
        matched = (turn["iou"][:, None] >= COCO_IOUS) & ~hits[detection] & ~taken[box]
        hits[detection] |= matched
        taken[box] |= matched
    return hits


def rank_in_runs(sorted_values: np.ndarray) -> np.ndarray:
    """Number the members of each run of equal values from 0."""
    return np.arange(len(sorted_values)) - sorted_values.searchsorted(sorted_values)

"""Deciding which detections are true, under VOC's rule and COCO's, without a loop over frames."""

import numpy as np
import torch

from fbod.media.boxes import iou

VOC_IOU, LOOSE_IOU = 0.5, 0.2
COCO_IOUS = np.linspace(0.5, 0.95, 10)
COCO_DETECTIONS = 100  # per frame and class
PAIRS_AT_ONCE = 2**20

PAIR = np.dtype([("detection", "i8"), ("box", "i8"), ("iou", "f8")])


def overlapping_pairs(
    found: np.ndarray,
    groups: np.ndarray,
    box_groups: np.ndarray,
    boxes: np.ndarray,
    crowd: np.ndarray,
) -> np.ndarray:
    """Return the PAIR records of one group (a window and class) that overlap enough for some rule.

    They come by detection, then by falling IoU. `box_groups` must be sorted. With a crowd, the
    share of the detection that lies in it stands for the IoU.
    """
    first = box_groups.searchsorted(groups)
    counts = box_groups.searchsorted(groups, side="right") - first
    cuts = np.flatnonzero(np.diff(counts.cumsum() // PAIRS_AT_ONCE)) + 1
    parts = []
    for detections in np.split(np.arange(len(found)), cuts):
        pairs = np.empty(counts[detections].sum(), PAIR)
        detection = pairs["detection"] = detections.repeat(counts[detections])
        box = pairs["box"] = first[detection] + rank_in_runs(detection)
        own, other = found["corners"][detection].astype(float), boxes[box].astype(float)
        within = other.clip(np.tile(own[:, :2], 2), np.tile(own[:, 2:], 2))
        other = np.where(crowd[box, None], within, other)
        pairs["iou"] = iou(torch.from_numpy(own), torch.from_numpy(other)).numpy()
        parts.append(pairs[pairs["iou"] > LOOSE_IOU])
    pairs = np.concatenate(parts)
    return pairs[np.lexsort((-pairs["iou"], pairs["detection"]))]


def match_voc(
    pairs: np.ndarray, detections: int, threshold: float, ignored: np.ndarray, crowd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the box that each detection finds, or -1, and whether the detection does not count.

    It tries only the box that it overlaps most. It does not count if that is an ignored one, or if
    it finds none and lies mostly in a crowd. Detections come by group, then by falling score.
    """
    single = pairs[~crowd[pairs["box"]]]
    best = single[(rank_in_runs(single["detection"]) == 0) & (single["iou"] > threshold)]
    on_objects = best[~ignored[best["box"]]]
    winners = on_objects[np.unique(on_objects["box"], return_index=True)[1]]
    boxes, uncounted = np.full(detections, -1), np.zeros(detections, bool)
    boxes[winners["detection"]] = winners["box"]
    uncounted[best["detection"][ignored[best["box"]]]] = True
    uncounted[pairs["detection"][crowd[pairs["box"]] & (pairs["iou"] >= VOC_IOU)]] = True
    return boxes, uncounted & (boxes < 0)


def match_coco(
    pairs: np.ndarray, groups: np.ndarray, ignored: np.ndarray, crowd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two (detections, 10): at each of COCO's thresholds, whether it finds an object that
    is still free, and whether it finds only a box to ignore."""
    pairs = pairs[pairs["iou"] >= COCO_IOUS[0]]
    # Objects come before ignored boxes. Of equal overlaps, pycocotools takes the last box.
    order = -pairs["box"], -pairs["iou"], ignored[pairs["box"]], pairs["detection"]
    pairs = pairs[np.lexsort(order)]
    hits, uncounted = np.zeros((2, len(groups), len(COCO_IOUS)), bool)
    taken = np.zeros((len(ignored), len(COCO_IOUS)), bool)
    # A group's pairs must be tried in order, but all groups can take their turns together.
    turns = rank_in_runs(groups[pairs["detection"]])
    by_turn = pairs[turns.argsort(kind="stable")]
    for turn in np.split(by_turn, np.bincount(turns).cumsum()[:-1]):
        detection, box = turn["detection"], turn["box"]
        matched = (turn["iou"][:, None] >= COCO_IOUS) & ~hits[detection] & ~taken[box]
        hits[detection] |= matched
        uncounted[detection] |= matched & ignored[box, None]
        taken[box] |= matched & ~crowd[box, None]
    return hits & ~uncounted, uncounted


def rank_in_runs(sorted_values: np.ndarray) -> np.ndarray:
    """Number the members of each run of equal values from 0."""
    return np.arange(len(sorted_values)) - sorted_values.searchsorted(sorted_values)

"""Likely label errors: the training boxes that no peer ever believed, from the Arrow tables."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fbod.evaluation.metrics import CONFIDENT
from fbod.storage import read_table

BOX_COLUMNS = ["box_id", "clip", "frame", "x1", "y1", "x2", "y2", "grade"]
COLUMNS = [*BOX_COLUMNS, "mean_confidence", "highest_confidence"]


def never_believed(tables: Iterable[Path]) -> tuple[list[dict[str, Any]], int]:
    """Return those boxes, the least believed first, and how many boxes there are in all."""
    total, highest, views = np.zeros(1), np.zeros(1), 0
    for path in tables:
        table = read_table(path)
        boxes = table["box_id"][-1].as_py() + 1
        confidence = table["confidence"].to_numpy().reshape(-1, boxes)
        total, highest = total + confidence.sum(0), np.maximum(highest, confidence.max(0))
        views += len(confidence)
    doubted = np.flatnonzero(highest <= CONFIDENT)
    doubted = doubted[total[doubted].argsort(kind="stable")]
    suspects = table.select(BOX_COLUMNS).take(doubted)
    suspects = suspects.append_column("mean_confidence", [total[doubted] / views])
    return suspects.append_column("highest_confidence", [highest[doubted]]).to_pylist(), boxes

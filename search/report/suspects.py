"""Likely label errors: the training boxes that no peer ever believed, from the Arrow tables."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fbod.evaluation.metrics import CONFIDENT
from fbod.storage.formats import read_table

BOX_COLUMNS = ["box_id", "clip", "frame", "x1", "y1", "x2", "y2", "grade"]
COLUMNS = [*BOX_COLUMNS, "mean_confidence", "highest_confidence"]


def never_believed(tables: Iterable[Path]) -> tuple[list[dict[str, Any]], int]:
    """Return those boxes, the least believed first, and how many boxes there are in all."""
    known: pa.Table | None = None  # under a label budget, each table has its own boxes
    total, highest, views = np.zeros((3, 0))
    for table in map(read_table, tables):
        ids, confidence = table["box_id"].to_numpy(), table["confidence"].to_numpy()
        room = (0, max(0, ids.max(initial=-1) + 1 - len(total)))
        total, highest, views = (np.pad(values, room) for values in (total, highest, views))
        new = table.filter((views[ids] == 0) & (table["peer"].to_numpy() == 0)).select(BOX_COLUMNS)
        known = new if known is None else pa.concat_tables([known, new])
        np.add.at(total, ids, confidence.astype(float))
        np.add.at(views, ids, 1.0)
        np.maximum.at(highest, ids, confidence.astype(float))
    if known is None:
        return [], 0
    ids = known["box_id"].to_numpy()
    mean, highest = total[ids] / views[ids], highest[ids]
    doubted = np.flatnonzero(highest <= CONFIDENT)
    doubted = doubted[mean[doubted].argsort(kind="stable")]
    suspects = known.take(doubted).append_column("mean_confidence", [mean[doubted]])
    return suspects.append_column("highest_confidence", [highest[doubted]]).to_pylist(), len(ids)

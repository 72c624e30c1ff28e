"""How far the peers believed each training box, from the Arrow tables."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from fbod.evaluation.metrics import CONFIDENT
from fbod.storage.formats import read_table
from search.report.repairs import MOVED, Repairs, Row

BOX_COLUMNS = ["box_id", "clip", "frame", "x1", "y1", "x2", "y2", "grade"]
COLUMNS = [*BOX_COLUMNS, "mean_confidence", "highest_confidence", "kind", "path", "class", *MOVED]


def suspects_in(tables: Iterable[Path], repairs: Repairs | None) -> tuple[list[Row], int]:
    """Return the likely label errors, and how many boxes there are in all.

    Without `repairs`, they are the boxes that no peer ever believed, the least believed first.
    """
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
    mean = total / views.clip(min=1)
    if repairs:
        rows = repairs.suspects()
    else:
        doubted = np.flatnonzero(highest[ids] <= CONFIDENT)
        doubted = doubted[mean[ids[doubted]].argsort(kind="stable")]
        rows = [row | {"kind": "false"} for row in known.take(doubted).to_pylist()]
    for row in (row for row in rows if "box_id" in row):
        row["mean_confidence"], row["highest_confidence"] = (
            mean[row["box_id"]],
            highest[row["box_id"]],
        )
    return rows, len(ids)

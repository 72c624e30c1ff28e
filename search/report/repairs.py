"""What the peers of a relabelling trial agree on, from its Arrow tables."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from fbod.data.dataset import Dataset
from fbod.labels.clip import Clip
from fbod.media.boxes import iou
from fbod.storage.formats import read_table
from fbod.training.relabelling import CORNERS, boxes_by_peer
from strategies.boxes import NEW, Boxes

LOOSE_IOU = 0.5  # a detection of the repaired box would count as false against the label
MOVED = [f"moved_{corner}" for corner in CORNERS]
COLUMNS = ["video", "frame", *CORNERS, "class", "grade", "ignored", "split"]

Row = dict[str, Any]


@dataclass(frozen=True)
class Repairs:
    labels: pa.Table  # one peer's rows of a confidence table
    clip_names: list[str]
    by_peer: list[Boxes]

    @classmethod
    def read(cls, relabelled: Path, confidences: Path, peers: int) -> "Repairs":
        labels, table = read_table(confidences), read_table(relabelled)
        names = labels["clip"].combine_chunks().dictionary.to_pylist()
        return cls(labels.filter(pc.field("peer") == 0), names, boxes_by_peer(table, peers))

    @cached_property
    def _given(self) -> torch.Tensor:
        return torch.tensor(np.column_stack([self.labels[key] for key in CORNERS]))

    @cached_property
    def _moved(self) -> torch.Tensor:
        """Return each label's mean corners over the peers that keep it; NaN if none does."""
        totals, ids = (
            torch.zeros(len(self.labels), 5),
            torch.tensor(self.labels["box_id"].to_numpy()),
        )
        for boxes in self.by_peer:
            kept = boxes[(boxes.box_id != NEW) & ~boxes.ignored]
            counted = torch.column_stack([kept.corners, torch.ones(len(kept))])
            totals.index_add_(0, torch.searchsorted(ids, kept.box_id.int()), counted)
        return totals[:, :4] / totals[:, 4:]

    @cached_property
    def _added(self) -> Boxes:
        """Return the first peer's new boxes. Those that another was not given count as ignored."""
        added, *others = (boxes[boxes.box_id == NEW] for boxes in self.by_peer)
        for other in others:
            given = other[~other.ignored]
            added = added.ignoring(added.score_in(replace(given, score=given.score + 1), 0.5) == 0)
        return added

    def suspects(self) -> list[Row]:
        """Return false, loose and missing labels, within each kind the surest first."""
        overlap = iou(self._given, self._moved).numpy()
        false, loose = np.flatnonzero(np.isnan(overlap)), np.flatnonzero(overlap < LOOSE_IOU)
        false = false[self.labels["confidence"].to_numpy()[false].argsort(kind="stable")]
        loose = loose[overlap[loose].argsort(kind="stable")]
        missing = self._added[self._added.labelled & ~self._added.ignored]
        missing = missing[missing.score.argsort(descending=True, stable=True)]
        return [
            *(row | {"kind": "false"} for row in self.labels.take(false).to_pylist()),
            *(
                row | {"kind": "loose"} | dict(zip(MOVED, moved, strict=True))
                for row, moved in zip(
                    self.labels.take(loose).to_pylist(),
                    self._moved.numpy()[loose].tolist(),
                    strict=True,
                )
            ),
            *(row | {"kind": "missing"} for row in self._rows(missing)),
        ]

    def data_set(self, dataset: Dataset) -> Iterator[Row]:
        """Yield the rows of a label file: the training clips repaired, the others as they were."""
        added: dict[str, list[Row]] = {clip.name: [] for clip in dataset.train}
        objects = self._added[~self._added.ignored]
        taught = self._added.labelled | torch.isin(self._added.moments, objects.moments)
        for row in self._rows(self._added[taught]):
            added[row["clip"]].append(row)
        ids, first = self.labels["box_id"].to_numpy(), 0
        for clip in dataset.train:
            boxes, places = clip.boxes.copy(), np.flatnonzero(~clip.boxes["ignored"])
            own = (ids >= first) & (ids < first + len(places))
            boxes["corners"][places[ids[own] - first]] = self._moved.numpy()[own]
            first += len(places)
            repaired = replace(clip, boxes=boxes[~np.isnan(boxes["corners"][:, 0])])
            yield from _label_rows(repaired, added[clip.name], dataset.names, "train")
        trained_on = {clip.footage.files[0] for clip in dataset.train}
        for split, clips in (("val", dataset.selection), ("test", dataset.test)):
            for clip in (clip for clip in clips if clip.footage.files[0] not in trained_on):
                yield from _label_rows(clip, [], dataset.names, split)

    def _rows(self, boxes: Boxes) -> Iterator[Row]:
        columns = boxes.clip, boxes.frame, boxes.corners, boxes.classes, boxes.ignored, boxes.score
        for clip, frame, corners, kind, ignored, score in zip(
            *(c.tolist() for c in columns), strict=True
        ):
            yield dict(zip(CORNERS, corners, strict=True)) | {
                "clip": self.clip_names[clip],
                "frame": frame,
                "class": kind,
                "ignored": ignored,
                "mean_confidence": score,
            }


def _label_rows(clip: Clip, added: list[Row], names: list[str], split: str) -> Iterator[Row]:
    rows = added + [
        dict(zip(CORNERS, box["corners"].tolist(), strict=True))
        | {key: int(box[key]) for key in ("frame", "class", "grade", "ignored")}
        for box in clip.boxes
    ]
    for row in rows:
        row |= {key: round(row[key], 2) for key in CORNERS}
        row |= {"class": names[row["class"]], "ignored": int(row["ignored"])}
    empty = np.setdiff1d(clip.frames, [row["frame"] for row in rows]).tolist()
    for row in sorted(rows + [{"frame": frame} for frame in empty], key=lambda row: row["frame"]):
        yield row | {"video": str(clip.footage.files[0]), "split": split}

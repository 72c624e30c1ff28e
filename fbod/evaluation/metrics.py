"""AP, FDR and recall from matched detections, with any clip counted any number of times."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from fbod.evaluation import matching

Protocol = Literal["standard", "authors"]
METRICS = ("ap50", "ap75", "ap", "fdr", "recall")
AT_THRESHOLD = ("fdr_at_threshold", "recall_at_threshold")

CONFIDENT = 0.3  # the paper's cut: for FDR and recall, and under its protocol for AP too
VOC_RECALLS, COCO_RECALLS = np.arange(11) / 10, np.linspace(0, 1, 101)

MATCH = np.dtype(
    [
        ("clip", "i4"),
        ("frame", "i4"),
        ("corners", "f4", 4),
        ("score", "f4"),
        ("class", "i2"),
        ("true_voc", "?"),  # at IoU above 0.5
        ("found_grade", "i1"),  # of the box that it finds at IoU above 0.2, or -1
        ("true_coco", "i2"),  # a bit for each of COCO's thresholds; -1 past its limit
        ("uncounted", "i2"),  # a bit for each rule under which it lies on an ignored box
    ]
)
VOC_BIT, LOOSE_BIT = 10, 11  # after COCO's ten


@dataclass(frozen=True)
class Truth:
    """The labels of the windows that were searched."""

    window_clips: np.ndarray  # for every window number
    window_frames: np.ndarray
    box_windows: np.ndarray
    corners: np.ndarray
    grades: np.ndarray
    classes: np.ndarray
    ignored: np.ndarray
    crowd: np.ndarray
    class_count: int = 1


@dataclass(frozen=True)
class Matches:
    """Detections by falling score.

    For a bootstrap, each row of `repeats` says how often each clip counts. None is one row of ones.
    """

    records: np.ndarray  # of dtype MATCH
    boxes: np.ndarray  # (clips, classes, 4) how many there are of each grade

    @classmethod
    def of(cls, found: np.ndarray, truth: Truth) -> "Matches":
        box_groups = truth.box_windows * truth.class_count + truth.classes
        boxes = box_groups.argsort(kind="stable")
        ignored, crowd = truth.ignored[boxes], truth.crowd[boxes]
        found = found[np.lexsort((-found["score"], found["class"], found["window"]))]
        groups = found["window"].astype(int) * truth.class_count + found["class"]
        pairs = matching.overlapping_pairs(
            found, groups, box_groups[boxes], truth.corners[boxes], crowd
        )
        (strict, off_strict), (loose, off_loose) = (
            matching.match_voc(pairs, len(found), threshold, ignored, crowd)
            for threshold in (matching.VOC_IOU, matching.LOOSE_IOU)
        )
        hits, off_coco = matching.match_coco(pairs, groups, ignored, crowd)

        records = np.empty(len(found), MATCH)
        records["clip"] = truth.window_clips[found["window"]]
        records["frame"] = truth.window_frames[found["window"]]
        for name in ("corners", "score", "class"):
            records[name] = found[name]
        records["true_voc"] = strict >= 0
        records["found_grade"] = np.concatenate([truth.grades[boxes], [-1]])[loose]
        within_limit = matching.rank_in_runs(groups) < matching.COCO_DETECTIONS
        records["true_coco"] = np.where(within_limit, _as_bits(hits), -1)
        records["uncounted"] = _as_bits(np.column_stack([off_coco, off_strict, off_loose]))

        boxes = boxes[~ignored]
        counts = np.zeros((truth.window_clips.max() + 1, truth.class_count, 4), int)
        clips = truth.window_clips[truth.box_windows]
        np.add.at(counts, (clips[boxes], truth.classes[boxes], truth.grades[boxes]), 1)
        return cls(records[np.argsort(-records["score"], kind="stable")], counts)

    def of_class(self, number: int) -> "Matches":
        return Matches(self.records[self.records["class"] == number], self.boxes[:, [number]])

    def above(self, cut: float, bit: int = LOOSE_BIT) -> np.ndarray:
        """Return the records that score above `cut`, and count under that bit's rule."""
        records = self.records[: np.count_nonzero(self.records["score"] > cut)]
        uncounted = records["uncounted"] & (1 << bit) > 0
        return records[~uncounted] if uncounted.any() else records

    def metrics(self, protocol: Protocol = "standard") -> dict[str, float]:
        return {name: self.metric(name, protocol).item() for name in METRICS}

    def at_threshold(self, cut: float) -> dict[str, float]:
        return dict(zip(AT_THRESHOLD, self.fdr_and_recall(cut)[0].tolist(), strict=True))

    def defined_metrics(self, protocol: Protocol) -> dict[str, float]:
        """Without any box to find, all but FDR are NaN."""
        undefined = [] if self.boxes.any() else [name for name in METRICS if name != "fdr"]
        return self.metrics(protocol) | dict.fromkeys(undefined, math.nan)

    def metric(
        self, name: str, protocol: Protocol, repeats: np.ndarray | None = None
    ) -> np.ndarray:
        """Return a value for each row of `repeats`."""
        if name in ("fdr", "recall"):
            return self.fdr_and_recall(CONFIDENT, repeats)[:, int(name == "recall")]
        if self.boxes.shape[1] > 1:
            return self._mean_over_classes(lambda one: one.metric(name, protocol, repeats), repeats)
        if name == "ap50" and protocol == "standard":
            return self._voc_precision_at(VOC_RECALLS, repeats).mean(1)
        curves = []
        for bit in {"ap50": [0], "ap75": [5], "ap": range(10)}[name]:
            records = self.above(CONFIDENT if protocol == "authors" else 0, bit)
            records = records[records["true_coco"] >= 0]
            hits = records["true_coco"] & (1 << bit) > 0
            curves.append(self._precision_at(COCO_RECALLS, records, hits, repeats))
        return np.mean(curves, axis=(0, 2))

    def fdr_and_recall(self, cut: float, repeats: np.ndarray | None = None) -> np.ndarray:
        """Return (rows of `repeats`, 2), both at IoU above 0.2 over scores above `cut`."""
        records = self.above(cut)
        found = records["found_grade"] >= 0
        counts, boxes = self._count(records, found.astype(int), 2, repeats)
        false, true = counts.T
        return np.column_stack([false / (false + true).clip(min=1), true / boxes.clip(min=1)])

    def cut_for_recall(self, recall: float) -> float:
        """Return the highest cut whose detections reach `recall`, which must be within reach."""
        scores = self.records["score"][self.records["found_grade"] >= 0]
        needed = math.ceil(recall * self.boxes.sum() - 1e-9)
        return float(np.nextafter(scores[needed - 1], np.float32(0))) if needed else 1.0

    def best_cut(self) -> float:
        """Return the cut with the highest F1 at IoU above 0.2: halfway to the next score down."""
        records = self.above(0)
        scores, true = records["score"], (records["found_grade"] >= 0).cumsum()
        if not true.any():
            return CONFIDENT
        lower = np.concatenate([scores[1:], scores[-1:] * 0.99])
        f1 = true / (np.arange(1, len(true) + 1) + self.boxes.sum()) * (lower < scores)
        return float(scores[f1.argmax()] + lower[f1.argmax()]) / 2

    def recall_by_grade(self, cut: float = CONFIDENT) -> dict[int, float]:
        found, totals = self.above(cut)["found_grade"], self.boxes.sum((0, 1))
        return {grade: float((found == grade).sum() / n) for grade, n in enumerate(totals) if n}

    def precision_at(self, recalls: np.ndarray) -> np.ndarray:
        """The precision-recall curve under VOC's rule."""
        if self.boxes.shape[1] > 1:
            return self._mean_over_classes(lambda one: one.precision_at(recalls), None)
        return self._voc_precision_at(recalls, None)[0]

    def table(self, cut: float = CONFIDENT) -> pa.Table:
        """Only detections above `cut` keep their frame and corners: the rest are mostly noise."""
        records = self.records.copy()
        doubtful = records[np.count_nonzero(records["score"] > cut) :]
        doubtful["frame"], doubtful["corners"] = -1, np.nan
        columns = {name: records[name] for name in MATCH.names or () if name != "corners"}
        columns |= dict(zip(("x1", "y1", "x2", "y2"), records["corners"].T, strict=True))
        return pa.table(columns, metadata={"boxes": json.dumps(self.boxes.tolist())})

    @classmethod
    def from_table(cls, table: pa.Table) -> "Matches":
        records = np.zeros(len(table), MATCH)
        boxes = np.array(json.loads(table.schema.metadata[b"boxes"]))
        for name in MATCH.names or ():
            if name == "corners":
                records[name] = np.column_stack([table[key] for key in ("x1", "y1", "x2", "y2")])
            else:
                records[name] = table[name]
        return cls(records, boxes)

    def _mean_over_classes(
        self, figure: Callable[["Matches"], np.ndarray], repeats: np.ndarray | None
    ) -> np.ndarray:
        """A class counts only where the clips hold a box of it."""
        boxes = self.boxes.sum(2)
        present = (boxes.sum(0)[None] if repeats is None else repeats @ boxes).T > 0
        figures = np.array([figure(self.of_class(number)) for number in range(len(present))])
        return (figures * present).sum(0) / present.sum(0).clip(min=1)

    def _voc_precision_at(self, recalls: np.ndarray, repeats: np.ndarray | None) -> np.ndarray:
        records = self.above(0, VOC_BIT)
        return self._precision_at(recalls, records, records["true_voc"], repeats)

    def _count(
        self, records: np.ndarray, bins: np.ndarray, width: int, repeats: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each row of `repeats`, the records in each of `width` bins, and the boxes."""
        if repeats is None:
            return np.bincount(bins, minlength=width)[None], self.boxes.sum()[None]
        from scipy.sparse import csr_array  # with stills there are thousands of clips

        cells = np.ones(len(bins)), (records["clip"], bins)
        by_clip = csr_array(cells, (len(self.boxes), width))
        return repeats @ by_clip, repeats @ self.boxes.sum((1, 2))

    def _precision_at(
        self, recalls: np.ndarray, records: np.ndarray, hits: np.ndarray, repeats: np.ndarray | None
    ) -> np.ndarray:
        """Return the best precision at each of `recalls` or beyond, or 0 if out of reach."""
        # Precision peaks only where a run of hits ends, so the list is counted run by run.
        ends = hits & ~np.append(hits[1:], False)[: len(hits)]
        counts, boxes = self._count(
            records, 2 * (ends.cumsum() - ends) + hits, 2 * ends.sum() + 2, repeats
        )
        false, true = counts[:, 0:-2:2].cumsum(1), counts[:, 1:-2:2].cumsum(1)
        precision = np.pad(true / (true + false).clip(min=1), [(0, 0), (0, 1)])
        best = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        reached = [row.searchsorted(recalls) for row in true / boxes.clip(min=1)[:, None]]
        return np.take_along_axis(best, np.array(reached), axis=1)


def _as_bits(marks: np.ndarray) -> np.ndarray:
    return marks @ (1 << np.arange(marks.shape[1]))

"""`suspects.csv`, `repaired.csv`, and the report's part on the labels to check."""

from collections import Counter
from typing import Any

import numpy as np

from fbod.storage.formats import is_whole
from fbod.storage.outputs import output
from fbod.storage.spreadsheets import write_csv
from fbod.training.relabelling import CORNERS
from search.report import pictures, repairs, suspects
from search.results.search_results import SearchResults
from search.results.standings import Finished
from search.store.data import SearchData

GALLERY_SIZE = 24
GALLERY_PER_CLIP = 3  # a wrong track is wrong in every frame, and would fill the gallery


def has_confidences(results: SearchResults, finished: Finished) -> bool:
    trial, result = finished
    files = results.folder.confidence_files(trial)
    return len(files) >= (len(result.cycles) or trial.setting.recipe.epochs) and all(
        map(is_whole, files)
    )


def check_labels(results: SearchResults, data: SearchData | None) -> dict[str, Any] | None:
    if not all(has_confidences(results, entry.best) for entry in results.entries):
        return None
    trials = [entry.best[0] for entry in results.entries]
    tables = (path for trial in trials for path in results.folder.confidence_files(trial))
    folder, repaired = results.folder, _repairs(results)
    rows, boxes = suspects.suspects_in(tables, repaired)
    if data:
        footage = {clip.name: clip.footage for clip in data.dataset.train}
        labels, names = np.concatenate([c.objects for c in data.dataset.train]), data.dataset.names
        for row in rows:
            row["path"] = str(footage[row["clip"]].file_of(row["frame"]))
            row["class"] = labels["name"][row["box_id"]] if "box_id" in row else names[row["class"]]
    if data or not folder.suspects.exists():
        with output(folder.suspects) as draft:
            write_csv(draft, suspects.COLUMNS, rows)
    if data and repaired and not results.manifest.labelling:  # under a budget, it saw only part
        with output(folder.repaired) as draft:
            write_csv(draft, repairs.COLUMNS, repaired.data_set(data.dataset))
    kinds, shown = Counter(row["kind"] for row in rows), []
    taken: Counter[object] = Counter()
    for row in rows:
        kind, in_clip = row["kind"], (row["kind"], row["clip"])
        if taken[in_clip] < GALLERY_PER_CLIP and taken[kind] < GALLERY_SIZE // len(kinds):
            taken.update([kind, in_clip])
            shown.append(row)
    clips = {clip.name: clip for clip in data.dataset.train} if data else {}
    thumbnails = pictures.thumbnails(
        [
            (
                clips[row["clip"]],
                row["frame"],
                np.array([row[key] for key in CORNERS]),
                pictures.LABEL,
            )
            for row in shown
            if data
        ]
    )
    gallery = list(zip(shown, thumbnails, strict=False))
    return {"kinds": kinds, "boxes": boxes, "repaired": bool(repaired), "gallery": gallery}


def _repairs(results: SearchResults) -> repairs.Repairs | None:
    """Return the last round of the best entry that relabels."""
    for trial, _ in (entry.best for entry in results.ranking):
        rounds = results.folder.relabelled_files(trial)
        if rounds and is_whole(rounds[-1]):
            confidences = results.folder.confidence_files(trial)[-1]
            return repairs.Repairs.read(rounds[-1], confidences, trial.peers)
    return None

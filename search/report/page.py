"""Putting the report together from a search's folder."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

from fbod.storage.atomic import write_text
from fbod.storage.formats import is_whole
from fbod.storage.outputs import output, remove_if_ours
from fbod.storage.spreadsheets import write_csv
from fbod.training.pipeline import better_peer
from search.config.space import Choice, Dimension, Range
from search.planning.sampling import importances
from search.report import pictures, repairs, suspects
from search.report.plots import Plots
from search.report.table import HEADINGS, ResultsTable
from search.report.templates import render
from search.results.files import write_trials
from search.results.search_results import SearchResults
from search.results.standings import Finished, Standing, best_of
from search.store.data import SearchData
from search.store.folder import SearchFolder
from search.store.jobs import TrialJob
from search.store.manifest import Manifest
from search.wording import PROTOCOLS, assignments, plus_minus
from strategies.errors import InputError

TRIALS_FOR_IMPORTANCE = 8
GALLERY_SIZE = 24
GALLERY_PER_CLIP = 3  # a wrong track is wrong in every frame, and would fill the gallery


def rebuild_report(path: Path) -> Path:
    folder = SearchFolder.existing(path)
    manifest = Manifest.read(folder)
    results = SearchResults(folder, manifest)
    for trial in folder.trials():
        if folder.result_file(trial.name).exists() and (
            damaged := folder.damaged_file(TrialJob(trial))
        ):
            raise InputError(
                f"{damaged}: is missing or damaged. Running the search again mends it."
            )
    if not results.entries:
        raise InputError(f"{path}: no trial has finished yet, so there is nothing to report.")
    try:
        data: SearchData | None = SearchData.read(
            manifest.data, manifest.many_classes, manifest.first_format
        )
    except InputError:  # the footage is not here; all but the pictures can still be drawn
        data = None
    write_trials(results)
    write_report(results, data if data and manifest.made_from(data) else None)
    return folder.latest_report


def write_report(results: SearchResults, data: SearchData | None) -> None:
    manifest, plots, table = results.manifest, Plots(results), ResultsTable.of(results)
    table.write(results)
    pairs = [entry for entry in results.entries if entry.best[0].peers > 1]
    paired = [entry for entry in pairs if _has_confidences(results, entry.evidence[0])]
    doubted = _suspects(results, data)
    searched = [entry for entry in results.entries if len(entry.searched) > 1]
    statuses: Counter[str] = Counter(result.outcome for _, result in results.finished)
    statuses["unfinished"] = len(results.folder.trials()) - len(results.finished)
    page = render(
        "report.html.jinja",
        results=results,
        manifest=manifest,
        statuses=+statuses,
        protocol=PROTOCOLS[manifest.protocol],
        table=table,
        headings=HEADINGS,
        plots=plots,
        plus_minus=plus_minus,
        paired=paired,
        searched=[(entry, _importances(entry, results)) for entry in searched],
        chosen=lambda trial: assignments(trial.setting.flat(), manifest.searched[trial.label]),
        scenes=_scenes(results, data) if data else None,
        suspects=doubted,
        has_footage=data is not None,
    )
    folder, is_whole_report = results.folder, bool(data and doubted) and paired == pairs
    if is_whole_report or not folder.report.exists():
        path = folder.report
        remove_if_ours(folder.partial_report)
    else:
        path = folder.partial_report
        logging.getLogger("fbod").warning(
            "%s is left as it is: the footage or the confidence tables are gone or changed, so "
            "the new report lacks some parts.",
            folder.report,
        )
    with output(path) as draft:
        write_text(draft, page)


def _has_confidences(results: SearchResults, finished: Finished) -> bool:
    trial, result = finished
    files = results.folder.confidence_files(trial)
    return len(files) >= (len(result.cycles) or trial.setting.recipe.epochs) and all(
        map(is_whole, files)
    )


def _importances(entry: Standing, results: SearchResults) -> dict[str, float]:
    if len(entry.searched) < TRIALS_FOR_IMPORTANCE:
        return {}
    stored = results.manifest.entries[entry.label]
    space: dict[str, Dimension] = {
        key: Choice(**stored[key]) if "values" in stored[key] else Range(**stored[key])
        for key in results.manifest.searched[entry.label]
    }
    return importances(space, results.metric, entry.searched)


def _scenes(results: SearchResults, data: SearchData) -> dict[str, Any]:
    role, entries = results.reported
    chosen = [best_of(entry.evidence, results.metric) for entry in entries]
    detectors = [
        results.folder.matches(t, role)[better_peer(r.selection, results.metric)] for t, r in chosen
    ]
    rows = pictures.scenes(getattr(data.dataset, role), detectors)
    return {"role": role, "labels": [entry.label for entry in entries], "rows": rows}


def _suspects(results: SearchResults, data: SearchData | None) -> dict[str, Any] | None:
    if not all(_has_confidences(results, entry.best) for entry in results.entries):
        return None
    trials = [entry.best[0] for entry in results.entries]
    tables = (path for trial in trials for path in results.folder.confidence_files(trial))
    folder, repaired = results.folder, _repairs(results)
    rows, boxes = suspects.suspects_in(tables, repaired)
    if data:
        footage = {clip.name: clip.footage for clip in data.dataset.train}
        rows = [row | {"path": str(footage[row["clip"]].file_of(row["frame"]))} for row in rows]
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
    thumbnails = pictures.suspect_thumbnails(shown, data.dataset.train) if data else []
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

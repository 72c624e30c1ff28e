"""Putting the report together from a search's folder."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

from fbod.errors import InputError
from fbod.outputs import output, remove_if_ours
from fbod.spreadsheets import write_csv
from fbod.storage import is_whole, write_text
from search.config.space import Choice, Dimension, Range
from search.folder import SearchFolder
from search.jobs import TrialJob
from search.manifest import Manifest
from search.material import Material
from search.report import pictures, suspects
from search.report.plots import Plots
from search.report.table import HEADINGS, ResultsTable
from search.report.templates import render
from search.results.files import write_trials
from search.results.outcome import Outcome
from search.results.standings import Finished, Standing, best_of
from search.sampling import importances
from search.wording import PROTOCOLS, assignments, plus_minus

TRIALS_FOR_IMPORTANCE = 8
GALLERY_SIZE = 24
GALLERY_PER_CLIP = 3  # a wrong track is wrong in every frame, and would fill the gallery


def rebuild_report(path: Path) -> Path:
    folder = SearchFolder.existing(path)
    manifest = Manifest.read(folder)
    outcome = Outcome(folder, manifest)
    for trial in folder.trials():
        if folder.result_file(trial.name).exists() and (
            damaged := folder.damaged_file(TrialJob(trial, [], None))
        ):
            raise InputError(
                f"{damaged}: is missing or damaged. Running the search again mends it."
            )
    if not outcome.entries:
        raise InputError(f"{path}: no trial has finished yet, so there is nothing to report.")
    try:
        material: Material | None = Material.read(
            manifest.data, manifest.many_classes, manifest.first_format
        )
    except InputError:  # the footage is not here; all but the pictures can still be drawn
        material = None
    write_trials(outcome)
    write_report(outcome, material if material and manifest.made_from(material) else None)
    return folder.latest_report


def write_report(outcome: Outcome, material: Material | None) -> None:
    manifest, plots, table = outcome.manifest, Plots(outcome), ResultsTable.of(outcome)
    table.write(outcome)
    pairs = [entry for entry in outcome.entries if entry.best[0].peers > 1]
    paired = [entry for entry in pairs if _has_confidences(outcome, entry.evidence[0])]
    doubted = _suspects(outcome, material)
    searched = [entry for entry in outcome.entries if len(entry.searched) > 1]
    statuses: Counter[str] = Counter(result.outcome for _, result in outcome.finished)
    statuses["unfinished"] = len(outcome.folder.trials()) - len(outcome.finished)
    page = render(
        "report.html.jinja",
        outcome=outcome,
        manifest=manifest,
        statuses=+statuses,
        protocol=PROTOCOLS[manifest.protocol],
        table=table,
        headings=HEADINGS,
        plots=plots,
        plus_minus=plus_minus,
        paired=paired,
        searched=[(entry, _importances(entry, outcome)) for entry in searched],
        chosen=lambda trial: assignments(trial.setting.flat(), manifest.searched[trial.label]),
        scenes=_scenes(outcome, material) if material else None,
        suspects=doubted,
        has_footage=material is not None,
    )
    folder, is_whole_report = outcome.folder, bool(material and doubted) and paired == pairs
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


def _has_confidences(outcome: Outcome, finished: Finished) -> bool:
    trial, result = finished
    files = outcome.folder.confidence_files(trial)
    return len(files) >= (len(result.cycles) or trial.setting.recipe.epochs) and all(
        map(is_whole, files)
    )


def _importances(entry: Standing, outcome: Outcome) -> dict[str, float]:
    if len(entry.searched) < TRIALS_FOR_IMPORTANCE:
        return {}
    stored = outcome.manifest.entries[entry.label]
    space: dict[str, Dimension] = {
        key: Choice(**stored[key]) if "values" in stored[key] else Range(**stored[key])
        for key in outcome.manifest.searched[entry.label]
    }
    return importances(space, outcome.metric, entry.searched)


def _scenes(outcome: Outcome, material: Material) -> dict[str, Any]:
    confirmed = [entry for entry in outcome.entries if entry.confirmed]
    role, entries = ("test", confirmed) if confirmed else ("selection", outcome.entries)
    chosen = [best_of(entry.evidence, outcome.metric) for entry in entries]
    detectors = [outcome.folder.matches(t, role)[r.better_peer(outcome.metric)] for t, r in chosen]
    rows = pictures.scenes(getattr(material.dataset, role), detectors)
    return {"role": role, "labels": [entry.label for entry in entries], "rows": rows}


def _suspects(outcome: Outcome, material: Material | None) -> dict[str, Any] | None:
    if not all(_has_confidences(outcome, entry.best) for entry in outcome.entries):
        return None
    trials = [entry.best[0] for entry in outcome.entries]
    tables = (path for trial in trials for path in outcome.folder.confidence_files(trial))
    rows, boxes = suspects.never_believed(tables)
    with output(outcome.folder.suspects) as draft:
        write_csv(draft, suspects.COLUMNS, rows)
    shown: list[dict[str, Any]] = []
    per_clip: Counter[str] = Counter()
    for row in rows:
        per_clip[row["clip"]] += 1
        if per_clip[row["clip"]] <= GALLERY_PER_CLIP and len(shown) < GALLERY_SIZE:
            shown.append(row)
    thumbnails = pictures.suspect_thumbnails(shown, material.dataset.train) if material else []
    return {
        "count": len(rows),
        "boxes": boxes,
        "gallery": list(zip(shown, thumbnails, strict=False)),
    }

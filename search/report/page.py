"""Putting the report together from a search's folder."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from fbod.storage.atomic import write_text
from fbod.storage.formats import is_whole, read_json
from fbod.storage.outputs import output, remove_if_ours
from fbod.trained.model import load_model
from search.report import charts, mistakes, plots
from search.report.figures import FigureFiles
from search.report.importance import importances
from search.report.label_check import check_labels, has_confidences
from search.report.table import ResultsTable
from search.report.templates import render
from search.results import advice
from search.results.delivery import Delivery
from search.results.files import write_trials
from search.results.search_results import SearchResults
from search.results.standings import Standing
from search.store.data import SearchData
from search.store.folder import SearchFolder, holds_model
from search.store.jobs import TrialJob
from search.store.manifest import Manifest
from search.wording import assignments, counted, plus_minus
from strategies.errors import InputError

TRIALS_FOR_A_PLOT = 4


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
    data = data if data and manifest.made_from(data) else None
    write_trials(results)
    write_report(results, data, Delivery.stored(results) or _delivered_earlier(results, data))
    return folder.latest_report


def _delivered_earlier(results: SearchResults, data: SearchData | None) -> Delivery | None:
    folder, trial = results.folder, results.winner[0]
    best = read_json(folder.summary)["best"] if is_whole(folder.summary) else None
    if data and best and best["trial"] == trial.number and holds_model(folder.best, trial.peers):
        with suppress(InputError):  # a plug-in's model cannot be built here
            return Delivery.measured(results, load_model(folder.best), data)
    return None


def write_report(
    results: SearchResults, data: SearchData | None, delivery: Delivery | None
) -> None:
    folder, table = results.folder, ResultsTable.of(results)
    table.write(folder)
    doubted, figures = check_labels(results, data), FigureFiles(folder.figures)
    conditions = [each for each in results.under_each_condition if each.entries]
    statuses = Counter(r.outcome for each in results.under_each_condition for _, r in each.finished)
    statuses["unfinished"] = sum(not folder.result_file(t.name).exists() for t in folder.trials())
    with charts.styled():
        page = render(
            "report.html.jinja",
            results=results,
            advice=advice,
            delivery=delivery and delivery.as_json(results.manifest.protocol),
            footage=_footage(results),
            statuses=+statuses,
            table=table,
            forests=_forests(results, figures),
            sections=[(each, _figures(each, figures)) for each in conditions],
            plus_minus=plus_minus,
            assignments=assignments,
            examples=mistakes.examples(delivery, data.dataset.test) if delivery and data else [],
            suspects=doubted,
            has_footage=data is not None,
        )
    has_tables = all(_paired(each) == _paired(each, with_tables=True) for each in conditions)
    if (data and doubted and has_tables) or not folder.report.exists():
        path = folder.report
        remove_if_ours(folder.partial_report)
        figures.remove_others()
    else:
        path = folder.partial_report
        logging.getLogger("fbod").warning(
            "%s is left as it is: the footage or the confidence tables are gone or changed, so "
            "the new report lacks some parts.",
            folder.report,
        )
    with output(path) as draft:
        write_text(draft, page)


def _footage(results: SearchResults) -> str:
    data, trial = results.manifest.data, results.winner[0]
    roles = ["selection", "test"] if results.winner[1].test else ["selection"]
    clips = (counted(len(results.folder.matches(trial, r)[0].boxes), f"{r} clip") for r in roles)
    noise = {key: value for key, value in asdict(data.label_noise).items() if value}
    spoilt = f" Training labels are spoilt: {assignments(noise, list(noise))}." if noise else ""
    few = f" {data.labelled_frames} training frames have labels." if data.labelled_frames else ""
    name = data.path.name if data.path else "Generated footage"
    return f"{name}, with {' and '.join(clips)}.{spoilt}{few}"


def _forests(results: SearchResults, figures: FigureFiles) -> list[str]:
    tested = (each for each in results.under_each_condition if each.reported[0] == "test")
    every, first = [c for each in tested for c in each.comparisons], results.manifest.labels[0]
    return [
        figures.add(
            plots.forest([c for c in every if c.metric == metric], first), "difference", metric
        )
        for metric in dict.fromkeys(comparison.metric for comparison in every)
    ]


def _figures(results: SearchResults, files: FigureFiles) -> dict[str, Any]:
    draw = plots.Plots(results)

    def add(figure: Figure, *name: str) -> str:
        return files.add(figure, results.manifest.condition, *name)

    def slices(entry: Standing) -> dict[str, Any]:
        keys, runs = results.varied_keys(entry), results.ranked_runs(entry)
        scores = [result.merit(results.metric) for _, result in runs]
        shares = importances(keys, [trial.setting.flat() for trial, _ in runs], scores)
        shown = keys if len(runs) >= TRIALS_FOR_A_PLOT else []
        images = [add(draw.slice(entry, runs, k, shares.get(k)), entry.label, k) for k in shown]
        return {"entry": entry, "trials": len(runs), "shares": shares, "images": images}

    if results.manifest.labelling:
        learning = [add(draw.by_labels(), "by labels"), add(draw.loss_by_cycle(), "loss")]
    else:
        learning = [
            add(draw.by_epoch(results.metric), "learning"),
            add(draw.precision(), "precision recall"),
        ]
        learning += [
            add(draw.by_epoch(key), "pacing", key) for key in plots.PACING if draw.varies(key)
        ]
    return {
        "learning": learning,
        "peers": [add(draw.disagreement(e), "peers", e.label) for e in _paired(results, True)],
        "searched": [slices(entry) for entry in results.entries if results.varied_keys(entry)],
        "pareto": [add(draw.pareto(), "pareto")] if results.pareto else [],
    }


def _paired(results: SearchResults, with_tables: bool = False) -> list[Standing]:
    pairs = [entry for entry in results.entries if entry.best[0].peers > 1]
    return [e for e in pairs if not with_tables or has_confidences(results, e.evidence[0])]

"""`fbod-search FILE`, top to bottom: check everything, run what is missing, say what came of it."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Console

from fbod.data.dataset import ROLES
from fbod.errors import without_credentials
from fbod.runtime.process import prepare_process
from fbod.storage.formats import is_whole, read_json, write_json
from fbod.storage.hashes import digest
from fbod.storage.outputs import output
from fbod.training.grades import grading_note
from fbod.training.pipeline import better_peer
from search.commands.progress import ProgressDisplay
from search.commands.ranking import print_ranking
from search.config.experiment import Experiment
from search.planning.planner import Planner
from search.results.files import write_best, write_trials
from search.results.intervals import MIN_CLIPS
from search.results.search_results import SearchResults
from search.store.data import SearchData
from search.store.defaults import with_defaults
from search.store.folder import SearchFolder, holds_model
from search.store.manifest import Manifest, first_format, plain
from search.tracking.database import schema_of
from search.tracking.mirrors import Mirrors
from search.tune.session import joined_cluster, local_ray, shared_scratch
from search.worker.resources import Machine, allocate
from search.worker.state import SearchContext
from strategies.errors import InputError


def run_search(
    experiment: Experiment,
    path: Path | None,
    dry_run: bool,
    address: str | None,
    console: Console,
) -> bool:
    """Return whether the search came to its end, with a detector."""
    folder = SearchFolder(path or Path("runs", experiment.name))
    folder.check_usable()
    prepare_process()
    with joined_cluster(address) if address else nullcontext():
        machines = _machines(address)
        with console.status("Reading the labels"):
            data = _read_data(experiment, folder, console)
        experiment = with_defaults(experiment, data)
        resources = allocate(experiment, machines, data.size)
        context = SearchContext(
            folder=folder,
            data=data,
            plugins=experiment.plugins,
            weight_files=experiment.files,
            protocol=experiment.evaluation.protocol,
            metric=experiment.search.ranking_metric,
            resources=resources,
            stall_seconds=experiment.search.stall_seconds,
        )
        with nullcontext() if dry_run else folder.claimed():
            manifest = Manifest.checked(folder, experiment, data)  # before the slow decoding
            _prepare(experiment, data, console)
            if dry_run:
                from search.commands.dry_run import print_estimate

                print_estimate(console, experiment, context)
                return True
            if address:
                from search.tune.cluster import check_nodes

                check_nodes(resources, folder, data.shared_files() + experiment.files)
            ray = shared_scratch(folder) if address else local_ray(resources)
            return _search(experiment, manifest, context, ray, console)


def _search(
    experiment: Experiment,
    manifest: Manifest,
    context: SearchContext,
    ray: AbstractContextManager[Path],
    console: Console,
) -> bool:
    """`ray` is entered only if there is work, and gives a scratch folder."""
    folder, data, resources = context.folder, context.data, context.resources
    manifest.write(folder)
    planner = Planner(experiment, folder, data, resources.slots, manifest.kept)
    mirrors, results = (
        Mirrors(planner, folder, manifest, experiment),
        SearchResults(folder, manifest),
    )
    summary = None if planner.has_work() else _current_summary(results, experiment)
    if summary is None:
        display = ProgressDisplay(console, planner, folder, context.metric)
        with mirrors.syncing(), display.showing():
            if planner.has_work():
                console.print(f"Running trials, {resources}.")
                with ray as scratch:
                    from search.tune.searcher import run_jobs

                    run_jobs(planner, context, scratch)
        with console.status("Comparing the entries"):
            summary = _conclude(results, experiment, data, mirrors)

    for mirror in mirrors.behind:
        console.print(
            f"{mirror.name} could not be brought up to date ({type(mirror.fault).__name__}). "
            "Nothing is lost: the same command adds what is missing."
        )
    if not results.entries:
        trial, result = results.finished[0]
        early = (
            ", and as all failed alike the search stopped early" if planner.all_fail_alike else ""
        )
        console.print(f"No trial finished{early}. {trial.title} ended with: {result.error}")
        return False
    print_ranking(console, results, summary, local_ui=experiment.tracking.uri is None)
    if results.interrupted:
        console.print(
            "The search is not over. The same command tries the interrupted trials again."
        )
    return not results.interrupted


def _machines(address: str | None) -> list[Machine]:
    if address is None:
        return [Machine.here()]
    from search.tune.cluster import machines

    return list(machines().values())


def _read_data(experiment: Experiment, folder: SearchFolder, console: Console) -> SearchData:
    data = SearchData.read(experiment.data, experiment.many_classes, first_format(folder))
    frames, budget = data.windows("train"), experiment.labelling
    sizes = budget.sizes(frames) if budget else [frames]
    if sizes[-1] > frames:
        raise InputError(f"labelling: its cycles need {sizes[-1]} frames, and there are {frames}.")
    for setting in experiment.settings:
        setting.recipe.require_a_batch(frames)
    splits = ", ".join(f"{data.windows(role):,} {role}" for role in ROLES)
    console.print(f"{experiment.name}: frames: {splits}, at {data.size[0]}×{data.size[1]}.")
    for note in data.dataset.notes:
        console.print(note)
    if experiment.search.seeds and len(data.dataset.test) < MIN_CLIPS:
        console.print(f"There will be no verdict: that takes {MIN_CLIPS} test clips.")
    if budget:
        console.print(f"Frames with labels, cycle by cycle: {', '.join(map(str, sizes))}.")
    paces = not budget or any(setting.make_strategy().paces for setting in experiment.settings)
    if paces and not data.dataset.graded:
        console.print(grading_note(experiment.data.easy_share))
    return data


def _prepare(experiment: Experiment, data: SearchData, console: Console) -> None:
    """What is missing or damaged shows here, before the folder holds anything."""
    for setting in experiment.settings:
        setting.model.meta_model().fetch()
    with console.status("Decoding the footage"):
        data.prepare(experiment.crops)


def _conclude(
    results: SearchResults, experiment: Experiment, data: SearchData, mirrors: Mirrors
) -> dict[str, Any]:
    """Write the table, the winner, the report, and last the summary."""
    folder, best_test, averaged = results.folder, None, False
    write_trials(results)
    if results.entries:
        from search.report.page import write_report  # Matplotlib is slow to import

        trial, result = results.winner
        best = write_best(results, data, experiment.plugins)
        averaged = best.averaged
        if result.test and not averaged:
            best_test = result.test[better_peer(result.selection, results.metric)]
        else:  # a search trial, or an average of peers, never sees the test clips until it has won
            best_test = best.evaluate(data.dataset.test)
        write_report(results, data)
        mirrors.attach(trial.name, [folder.best, folder.latest_report, folder.table])
    summary = results.summary(best_test, averaged) | {
        "basis": None if mirrors.behind else _basis(results, experiment)
    }
    with output(folder.summary) as draft:
        write_json(draft, summary)
    return summary


def _current_summary(results: SearchResults, experiment: Experiment) -> dict[str, Any] | None:
    """Return the stored summary, if nothing has changed or gone since it was written."""
    folder = results.folder
    if not (is_whole(folder.summary) and folder.table.exists() and folder.report.exists()):
        return None
    summary = read_json(folder.summary)
    if summary.get("basis") != _basis(results, experiment) or not results.entries:
        return None
    tracked = experiment.tracking.uri or schema_of(folder.database)
    return summary if tracked and holds_model(folder.best, results.winner[0].peers) else None


def _basis(results: SearchResults, experiment: Experiment) -> str:
    finished = [(r.as_json(), results.folder.run_id(t.name)) for t, r in results.finished]
    stores = without_credentials(f"{experiment.tracking.uri} {experiment.search.storage}")
    return digest(plain(asdict(results.manifest)), finished, stores)

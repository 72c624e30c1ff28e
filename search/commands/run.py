"""`fbod-search FILE`, top to bottom: check everything, run what is missing, say what came of it."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from rich.console import Console

from fbod.data.dataset import ROLES
from fbod.models.namer import backbone_file
from fbod.runtime.process import prepare_process
from fbod.runtime.threads import repeating
from fbod.training.earlier import check_earlier
from fbod.training.grades import grading_note
from search.commands.conclusion import conclude, current_summary
from search.commands.progress import ProgressDisplay
from search.commands.ranking import print_ranking
from search.config.experiment import Experiment
from search.planning.planner import Planner
from search.results.early_best import EarlyBest
from search.results.intervals import MIN_CLIPS
from search.results.search_results import SearchResults
from search.store.conditions import Condition, data_by_home, read_conditions
from search.store.folder import SearchFolder
from search.store.manifest import Manifest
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
            conditions = read_conditions(experiment, folder)
        for condition in conditions:
            _check_and_describe(condition, condition is conditions[0], console)
        # Its corners now have the defaults that follow from the data.
        first, *later = (condition.experiment for condition in conditions)
        experiment = replace(first, others=tuple(later))
        size = max((condition.data.size for condition in conditions), key=math.prod)
        resources = allocate(experiment, machines, size)
        context = SearchContext(
            folder=folder,
            data=data_by_home(conditions),
            plugins=experiment.plugins,
            weight_files=experiment.files,
            protocol=experiment.evaluation.protocol,
            metric=experiment.search.ranking_metric,
            resources=resources,
            stall_seconds=experiment.search.stall_seconds,
            prune=experiment.search.prune,
        )
        with nullcontext() if dry_run else folder.claimed():
            # Before the slow decoding.
            manifest = Manifest.checked(folder, [(c.experiment, c.data) for c in conditions])
            for condition in conditions:
                _prepare(condition, console)
            if dry_run:
                from search.commands.dry_run import print_estimate

                print_estimate(console, conditions, manifest, context)
                return True
            if address:
                from search.tune.cluster import check_nodes

                files = [file for each in conditions for file in each.data.shared_files()]
                check_nodes(resources, folder, files + experiment.files)
            ray = shared_scratch(folder) if address else local_ray(resources)
            return _search(experiment, conditions, manifest, context, ray, console)


def _search(
    experiment: Experiment,
    conditions: list[Condition],
    manifest: Manifest,
    context: SearchContext,
    ray: AbstractContextManager[Path],
    console: Console,
) -> bool:
    """`ray` is entered only if there is work, and gives a scratch folder."""
    folder, data, resources = context.folder, conditions[0].data, context.resources
    manifest.write(folder)
    planner, results = (
        Planner(conditions, manifest, folder, resources.slots),
        SearchResults(folder, manifest),
    )
    mirrors = Mirrors(planner.queue, folder, manifest, experiment)
    summary = None if planner.has_work() else current_summary(results, experiment)
    if summary is None:
        display = ProgressDisplay(console, planner, folder, context.metric)
        best = EarlyBest(folder, manifest, data, experiment.plugins, planner.queue.results)

        def meanwhile() -> None:
            best.update()
            if planner.queue.results and len(planner.queue.running) < resources.slots:
                import_module("search.report.page")  # Matplotlib, while a core is idle

        with mirrors.syncing(), display.showing():
            if planner.has_work():
                console.print(f"Running trials, {resources}.")
                with ray as scratch, repeating(meanwhile, 2.0, also_at_the_end=False):
                    from search.tune.searcher import run_jobs

                    run_jobs(planner, context, scratch)
        with console.status("Comparing the entries"):
            summary = conclude(results, experiment, data, mirrors)

    for mirror in mirrors.behind:
        console.print(
            f"{mirror.name} could not be brought up to date ({type(mirror.fault).__name__}). "
            "Nothing is lost: the same command adds what is missing."
        )
    if not results.entries:
        trial, result = (results.finished or folder.finished())[0]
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


def _check_and_describe(condition: Condition, is_first: bool, console: Console) -> None:
    experiment, data = condition.experiment, condition.data
    frames, budget = data.windows("train"), experiment.labelling
    sizes = budget.sizes(frames) if budget else [frames]
    if sizes[-1] > frames:
        raise InputError(f"labelling: its cycles need {sizes[-1]} frames, and there are {frames}.")
    for setting in experiment.settings:
        setting.recipe.require_a_batch(frames)
    splits = ", ".join(f"{data.windows(role):,} {role}" for role in ROLES)
    name = f"{experiment.name} ({condition.name})" if condition.name else experiment.name
    console.print(f"{name}: frames: {splits}, at {data.size[0]}×{data.size[1]}.")
    if not is_first:
        return
    for note in data.dataset.notes:
        console.print(note)
    if (
        experiment.search.confirm_seeds
        and sum(len(f.dataset.test) for f in condition.folds) < MIN_CLIPS
    ):
        console.print(f"There will be no verdict: that takes {MIN_CLIPS} test clips.")
    if budget:
        console.print(f"Frames with labels, cycle by cycle: {', '.join(map(str, sizes))}.")
    paces = not budget or any(setting.make_strategy().paces for setting in experiment.settings)
    if paces and not data.dataset.graded:
        console.print(grading_note(experiment.data.easy_share))


def _prepare(condition: Condition, console: Console) -> None:
    """What is missing or damaged shows here, before the folder holds anything."""
    for setting in condition.experiment.settings:
        (detector := setting.model.meta_model()).fetch()
        if condition.data.dataset.names[1:] and not detector.many_classes:
            backbone_file()
    models = {repr(each.model): each.model for each in condition.experiment.settings}.values()
    for note in {note for m in models for note in check_earlier(m, condition.data.dataset.test)}:
        console.print(note)
    with console.status("Decoding the footage"):
        for data in condition.folds:
            data.prepare(condition.experiment.crops)

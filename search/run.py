"""`fbod-search FILE`, top to bottom: check everything, run what is missing, say what came of it."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Console

from fbod.data.dataset import ROLES
from fbod.errors import InputError, without_credentials
from fbod.outputs import output
from fbod.storage import digest, is_whole, read_json, write_json
from fbod.training.grades import grading_note
from search.config.experiment import Experiment
from search.defaults import with_defaults
from search.execution.bench import Assignment
from search.execution.database import schema_of
from search.execution.machine import Machine, share_out
from search.execution.planner import Planner
from search.execution.progress import ProgressDisplay
from search.execution.ray_session import joined_cluster, local_ray, shared_scratch
from search.execution.watcher import Watcher
from search.folder import SearchFolder, holds_model
from search.manifest import Manifest, first_format, plain
from search.material import Material
from search.results.files import write_best, write_trials
from search.results.intervals import MIN_CLIPS
from search.results.outcome import Outcome
from search.results.ranking import print_ranking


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
    with joined_cluster(address) if address else nullcontext():
        machines = _machines(address)
        with console.status("Reading the labels"):
            material = _read_material(experiment, folder, console)
        experiment = with_defaults(experiment, material)
        share = share_out(experiment, machines, material.size)
        assignment = Assignment(
            folder=folder,
            material=material,
            plugins=experiment.plugins,
            weight_files=experiment.files,
            protocol=experiment.evaluation.protocol,
            metric=experiment.search.ranking_metric,
            share=share,
            stall_seconds=experiment.search.stall_seconds,
        )
        Manifest.agreed(folder, experiment, material)  # refuse before decoding, which may take long
        _prepare(experiment, material, console)
        if dry_run:
            from search.execution.estimate import print_estimate

            print_estimate(console, experiment, assignment)
            return True
        with folder.claimed():
            if address:
                from search.execution.cluster import check_nodes

                check_nodes(share, folder, material.shared_files() + experiment.files)
            ray = shared_scratch(folder) if address else local_ray(share)
            return _search(experiment, assignment, ray, console)


def _search(
    experiment: Experiment,
    assignment: Assignment,
    ray: AbstractContextManager[Path],
    console: Console,
) -> bool:
    """`ray` is entered only if there is work, and gives a scratch folder."""
    folder, material, share = assignment.folder, assignment.material, assignment.share
    manifest = Manifest.agreed(folder, experiment, material)
    manifest.write(folder)
    planner = Planner(experiment, folder, material.dataset.graded, share.slots, manifest.kept)
    watcher, outcome = Watcher(planner, folder, manifest, experiment), Outcome(folder, manifest)
    summary = None if planner.has_work() else _current_summary(outcome, experiment)
    if summary is None:
        display = ProgressDisplay(console, planner, folder, assignment.metric)
        with display, watcher.watching(display):
            if planner.has_work():
                console.print(f"Running trials, {share}.")
                with ray as scratch:
                    from search.execution.tuning import run_jobs

                    run_jobs(planner, assignment, scratch)
        with console.status("Comparing the entries"):
            summary = _conclude(outcome, experiment, material, watcher)

    for mirror in (mirror for mirror in watcher.mirrors if mirror.fault):
        console.print(
            f"{mirror.name} could not be brought up to date ({type(mirror.fault).__name__}). "
            "Nothing is lost: the same command adds what is missing."
        )
    if not outcome.entries:
        trial, result = outcome.finished[0]
        early = ", and as all failed alike the search stopped early" * planner.hopeless
        console.print(f"No trial finished{early}. {trial.title} ended with: {result.error}")
        return False
    print_ranking(console, outcome, summary, local_ui=experiment.tracking.uri is None)
    if outcome.interrupted:
        console.print(
            "The search is not over. The same command tries the interrupted trials again."
        )
    return not outcome.interrupted


def _machines(address: str | None) -> list[Machine]:
    if address is None:
        return [Machine.here()]
    from search.execution.cluster import machines

    return list(machines().values())


def _read_material(experiment: Experiment, folder: SearchFolder, console: Console) -> Material:
    material = Material.read(experiment.data, experiment.many_classes, first_format(folder))
    frames, budget = material.windows("train"), experiment.labelling
    sizes = budget.sizes(frames) if budget else [frames]
    if sizes[-1] > frames:
        raise InputError(f"labelling: its cycles need {sizes[-1]} frames, and there are {frames}.")
    for setting in experiment.settings:
        setting.recipe.require_a_batch(frames)
    splits = ", ".join(f"{material.windows(role):,} {role}" for role in ROLES)
    console.print(f"{experiment.name}: frames: {splits}, at {material.size[0]}×{material.size[1]}.")
    for note in material.dataset.notes:
        console.print(note)
    if experiment.search.seeds and len(material.dataset.test) < MIN_CLIPS:
        console.print(f"There will be no verdict: that takes {MIN_CLIPS} test clips.")
    if budget:
        console.print(f"Frames with labels, cycle by cycle: {', '.join(map(str, sizes))}.")
    paces = not budget or any(setting.make_strategy().paces for setting in experiment.settings)
    if paces and not material.dataset.graded:
        console.print(grading_note(experiment.data.easy_share))
    return material


def _prepare(experiment: Experiment, material: Material, console: Console) -> None:
    """What is missing or damaged shows here, before the folder holds anything."""
    for setting in experiment.settings:
        setting.model.outline().fetch()
    with console.status("Decoding the footage"):
        for role in ROLES:
            material.frames(role)


def _conclude(
    outcome: Outcome, experiment: Experiment, material: Material, watcher: Watcher
) -> dict[str, Any]:
    """Write the table, the winner, the report, and last the summary."""
    folder, best_test = outcome.folder, None
    write_trials(outcome)
    if outcome.entries:
        from search.report.page import write_report  # Matplotlib is slow to import

        trial, result = outcome.winner
        best = write_best(outcome, material, experiment.plugins)
        if result.test:
            best_test = result.test[result.better_peer(outcome.metric)]
        else:  # a search trial never sees the test clips until it has won
            best_test = best.evaluate(material.dataset.test)
        write_report(outcome, material)
        watcher.attach(trial.name, [folder.best, folder.latest_report, folder.table])
    behind = any(mirror.fault for mirror in watcher.mirrors)
    summary = outcome.summary(best_test) | {
        "basis": None if behind else _basis(outcome, experiment)
    }
    with output(folder.summary) as draft:
        write_json(draft, summary)
    return summary


def _current_summary(outcome: Outcome, experiment: Experiment) -> dict[str, Any] | None:
    """Return the stored summary, if nothing has changed or gone since it was written."""
    folder = outcome.folder
    if not (is_whole(folder.summary) and folder.table.exists() and folder.report.exists()):
        return None
    summary = read_json(folder.summary)
    if summary.get("basis") != _basis(outcome, experiment) or not outcome.entries:
        return None
    tracked = experiment.tracking.uri or schema_of(folder.database)
    return summary if tracked and holds_model(folder.best, outcome.winner[0].peers) else None


def _basis(outcome: Outcome, experiment: Experiment) -> str:
    results = [(asdict(r), outcome.folder.run_id(t.name)) for t, r in outcome.finished]
    stores = without_credentials(f"{experiment.tracking.uri} {experiment.search.storage}")
    return digest(plain(asdict(outcome.manifest)), results, stores)

"""`fbod-search FILE`, top to bottom: check everything, run what is missing, say what came of it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Console

from fbod.storage import digest, read_json, write_json
from fbod.trained import load_model
from search.config.experiment import Experiment
from search.execution.machine import Share, share_machine
from search.execution.planner import Planner
from search.execution.progress import ProgressDisplay
from search.execution.watcher import Watcher
from search.execution.worker import Assignment
from search.folder import SearchFolder
from search.manifest import Manifest, plain
from search.material import ROLES, Material
from search.results.files import write_best, write_trials
from search.results.outcome import Outcome
from search.results.ranking import print_ranking


def run_search(
    experiment: Experiment, output: Path | None, dry_run: bool, console: Console
) -> bool:
    """Return whether any trial finished."""
    folder = SearchFolder(output or Path("runs", experiment.name))
    folder.check_usable()
    share = share_machine(experiment)
    with console.status("Reading the labels"):
        material = _read_material(experiment, console)
    Manifest.agreed(folder, experiment, material)  # refuse before decoding, which may take long
    with console.status("Decoding the footage"):
        for role in ROLES:
            material.frames(role)
    assignment = Assignment(
        folder,
        material,
        experiment.data.easy_share,
        experiment.plugins,
        experiment.evaluation.protocol,
        experiment.search.ranking_metric,
        threads=share.cpus,
        gpu=share.gpus > 0,
    )
    if dry_run:
        from search.execution.estimate import print_estimate

        print_estimate(console, experiment, assignment, share)
        return True

    with folder.claimed():
        manifest = Manifest.agreed(folder, experiment, material)
        manifest.write(folder)
        planner = Planner(experiment, folder, material.dataset.graded, share.slots)
        watcher = Watcher(planner, folder, manifest, experiment.tracking.uri)
        outcome = Outcome(folder, manifest)
        summary = None if planner.has_work() else _current_summary(outcome, experiment)
        if summary is None:
            _run_missing_jobs(planner, watcher, assignment, share, console)
            with console.status("Comparing the entries"):
                summary = _conclude(outcome, experiment, material, watcher)

    if watcher.fault:
        console.print(
            f"MLflow could not be brought up to date ({type(watcher.fault).__name__}). "
            "Nothing is lost: the same command logs what is missing."
        )
    if not outcome.entries:
        console.print(f"No trial finished. The first failed with: {outcome.finished[0][1].error}")
        return False
    print_ranking(console, outcome, summary, local_ui=experiment.tracking.uri is None)
    return True


def _read_material(experiment: Experiment, console: Console) -> Material:
    material = Material.read(experiment.data)
    for settings in experiment.extremes.values():
        for setting in settings:
            setting.recipe.steps_per_epoch(material.windows("train"))  # raises if no batch fills
    splits = ", ".join(f"{material.windows(role):,} {role}" for role in ROLES)
    console.print(f"{experiment.name}: frames: {splits}, at {material.size[0]}×{material.size[1]}.")
    for note in material.dataset.notes:
        console.print(note)
    return material


def _run_missing_jobs(
    planner: Planner, watcher: Watcher, assignment: Assignment, share: Share, console: Console
) -> None:
    display = ProgressDisplay(console, planner, assignment.folder, assignment.metric)
    with display, watcher.watching(display):
        if planner.has_work():
            from search.execution.tuning import run_jobs  # a finished search needs no Ray

            console.print(f"Running trials, {share}.")
            run_jobs(planner, assignment, share)


def _conclude(
    outcome: Outcome, experiment: Experiment, material: Material, watcher: Watcher
) -> dict[str, Any]:
    """Write the table, the winner, the report, and last the summary."""
    folder, best_test = outcome.folder, None
    write_trials(outcome)
    if outcome.entries:
        from search.report.page import write_report  # Matplotlib is slow to import

        trial, result = outcome.winner
        write_best(outcome, experiment.plugins)
        if result.test:
            best_test = result.test[result.better_peer(outcome.metric)]
        else:  # a search trial never sees the test clips until it has won
            best_test = load_model(folder.best).evaluate(material.dataset.test)
        write_report(outcome, material)
        watcher.attach(trial.name, [folder.best, folder.report, folder.table])
    basis = None if watcher.fault else _basis(outcome, experiment)
    summary = outcome.summary(best_test) | {"basis": basis}
    write_json(folder.summary, summary)
    return summary


def _current_summary(outcome: Outcome, experiment: Experiment) -> dict[str, Any] | None:
    """Return the stored summary, if nothing has changed or gone since it was written."""
    folder = outcome.folder
    outputs = [folder.summary, folder.table, folder.best, folder.report]
    if experiment.tracking.uri is None:
        outputs.append(folder.database)
    if not all(path.exists() for path in outputs):
        return None
    summary = read_json(folder.summary)
    return summary if summary["basis"] == _basis(outcome, experiment) else None


def _basis(outcome: Outcome, experiment: Experiment) -> str:
    results = [asdict(result) for _, result in outcome.finished]
    server = (experiment.tracking.uri or "").rpartition("@")[2]  # without any password
    return digest(plain(asdict(outcome.manifest)), results, server)

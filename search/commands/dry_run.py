"""`--dry-run`: the trials and priors that a search would run, and its time and disk."""

import time
from collections import Counter
from dataclasses import replace
from statistics import fmean

from rich.console import Console

from fbod.storage.formats import is_whole
from search.config.experiment import Experiment
from search.config.setting import Setting
from search.planning.cost import Timing, Work
from search.planning.sampling import Sampler
from search.planning.timing import measure_apart
from search.planning.workload import Planned, jobs_for
from search.store.folder import SearchFolder
from search.store.jobs import Job, PriorJob, Trial, TrialJob
from search.wording import assignments, duration
from search.worker.state import SearchContext

MAX_RIVAL_PROCESSES = 4  # trials slow each other, so several are timed side by side
LISTED_TRIALS = 20  # per entry
# Measured on two cores, in units of one worker's start: the command, Ray, MLflow and the report.
FIXED_STARTS = 4.5
FIXED_BYTES = 2_500_000


def print_estimate(console: Console, experiment: Experiment, context: SearchContext) -> None:
    jobs, resources = _missing_jobs(experiment, context), context.resources
    _print_jobs(console, experiment, jobs)
    if not jobs:
        return
    with console.status("Timing a few steps"):
        start, timings = _timings(jobs, context)
    costs = [(Work.of(job, context.data), timings[_shape(job)]) for job in jobs]
    busy = [work.seconds(timing) for work, timing in costs]
    # The last jobs leave some workers idle: on average for half a job.
    seconds = sum(busy) / resources.slots + fmean(busy) * (1 - 1 / resources.slots)
    seconds += FIXED_STARTS * start + sum(timing.warm_up for timing in timings.values())
    leaders = {job.trial.label: job for job in jobs if isinstance(job, TrialJob)}.values()
    disk = FIXED_BYTES + sum(work.bytes(timing) for work, timing in costs)
    disk += sum(job.trial.peers * timings[_shape(job)].model_bytes for job in leaders)
    cache = context.data.prepare(experiment.crops)
    may_end_early = experiment.search.time_budget or experiment.search.prune
    cut = " Pruning or the time budget may shorten it." if may_end_early else ""
    console.print(f"Time: about {duration(seconds)} ({seconds:.0f} s), {resources}.{cut}")
    console.print(
        f"Disk: about {disk / 1e6:,.0f} MB in {context.folder.path}, "
        f"besides {cache / 1e6:,.0f} MB of decoded frames that are now in the cache."
    )


def _missing_jobs(experiment: Experiment, context: SearchContext) -> list[Job]:
    search, folder = experiment.search, context.folder
    done: Counter[tuple[str, str, int]] = Counter(
        (t.label, t.stage, t.seed) for t in folder.trials() if _is_over(folder, t.name)
    )
    searching: list[Planned] = []
    confirming: list[Planned] = []
    for entry in experiment.entries:
        sampler = Sampler(
            entry, replace(search, sampler="random") if search.sampler == "tpe" else search
        )
        history: list[tuple[Trial, None]] = []
        while len(history) < sampler.trials and (setting := sampler.propose(history)):
            history.append((Trial(0, entry.label, "search", search.seed, setting, 1), None))
        missing = history[done[entry.label, "search", search.seed] :]
        searching += [(entry.label, "search", search.seed, trial.setting) for trial, _ in missing]
        seeds = [s for s in search.confirm_seeds if missing or not done[entry.label, "confirm", s]]
        confirming += [(entry.label, "confirm", seed, history[0][0].setting) for seed in seeds]
    jobs = jobs_for(searching + confirming, context.data.dataset.graded)
    return [job for job in jobs if isinstance(job, TrialJob) or not _is_over(folder, job.name)]


def _is_over(folder: SearchFolder, job: str) -> bool:
    result = is_whole(folder.result_file(job)) and folder.result(job)
    return bool(result and not result.retryable)


def _print_jobs(console: Console, experiment: Experiment, jobs: list[Job]) -> None:
    trial_jobs = [job for job in jobs if isinstance(job, TrialJob)]
    for entry in experiment.entries:
        own = [job.trial for job in trial_jobs if job.trial.label == entry.label]
        searching = [trial for trial in own if trial.stage == "search"]
        console.print(
            f"{entry.label}: {len(searching)} search and {len(own) - len(searching)} confirm trials"
        )
        for trial in searching[: LISTED_TRIALS if entry.searched else 0]:
            console.print(
                f"  {assignments(trial.setting.flat(), list(entry.searched))}", style="dim"
            )
    if experiment.search.sampler == "tpe" and any(entry.searched for entry in experiment.entries):
        console.print("TPE chooses from results, so its later settings will differ from these.")
    users = Counter(name for job in trial_jobs for name in {need.name for need in job.needs})
    priors = [job for job in jobs if isinstance(job, PriorJob)]
    console.print(f"{len(trial_jobs)} trials to run, from {len(priors)} new priors")
    for prior in priors[:LISTED_TRIALS]:
        console.print(
            f"  {prior.title}: {prior.spec.epochs} epochs, shared by {users[prior.name]}",
            style="dim",
        )


def _setting(job: Job) -> Setting:
    if isinstance(job, TrialJob):
        return job.trial.setting
    recipe = replace(job.spec.recipe, exchange_every="epoch")
    return Setting("all-samples", {}, "all", job.spec.model, recipe)


def _shape(job: Job) -> str:
    """Name what decides the speed of a job's epochs."""
    setting = _setting(job)
    recipe = setting.recipe
    batches = recipe.batch_size, recipe.crop, recipe.augmentation, recipe.exchange_every
    return repr((setting.model, setting.make_strategy().classifiers, batches))


def _timings(jobs: list[Job], context: SearchContext) -> tuple[float, dict[str, Timing]]:
    """Return how long a worker takes to start, and the timing of each shape of job."""
    settings, resources = {_shape(job): _setting(job) for job in jobs}, context.resources
    rivals = 1 if resources.gpus == 1 else min(resources.slots, MAX_RIVAL_PROCESSES)
    asked = time.time()
    ready, timings = measure_apart(context, list(settings.values()), rivals)
    return ready - asked, dict(zip(settings, timings, strict=True))

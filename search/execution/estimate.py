"""`--dry-run`: the trials and priors that a search would run, and its time and disk."""

import time
from collections import Counter
from dataclasses import replace
from statistics import fmean

from rich.console import Console

from fbod.data.dataset import ROLES
from fbod.storage import is_whole
from search.config.experiment import Experiment
from search.execution.bench import Assignment
from search.execution.stages import curve_frames
from search.execution.timing import Timing, measure_apart
from search.execution.workload import Planned, jobs_for
from search.folder import SearchFolder
from search.jobs import Job, PriorJob, Trial, TrialJob
from search.material import Material
from search.sampling import Sampler
from search.setting import Setting
from search.wording import assignments, duration

MAX_RIVAL_PROCESSES = 4  # trials slow each other, so several are timed side by side
LISTED_TRIALS = 20  # per entry
# Measured on two cores, in units of one worker's start: the command, Ray, MLflow and the report.
FIXED_STARTS = 4.5
JOB_SECONDS = 0.15
CONFIDENCE_ROW_BYTES, MATCH_BYTES_PER_FRAME = 54, 120
JOB_BYTES, FIXED_BYTES = 60_000, 2_500_000


def print_estimate(console: Console, experiment: Experiment, assignment: Assignment) -> None:
    jobs, share = _missing_jobs(experiment, assignment), assignment.share
    _print_jobs(console, experiment, jobs)
    if not jobs:
        return
    with console.status("Timing a few steps"):
        start, timings = _timings(jobs, assignment)
    costs = [_cost(job, timings[_shape(job)], assignment) for job in jobs]
    busy = [seconds for seconds, _ in costs]
    # The last jobs leave some workers idle: on average for half a job.
    seconds = sum(busy) / share.slots + fmean(busy) * (1 - 1 / share.slots)
    seconds += FIXED_STARTS * start + sum(timing.warm_up for timing in timings.values())
    leaders = {job.trial.label: job for job in jobs if isinstance(job, TrialJob)}.values()
    disk = FIXED_BYTES + sum(size for _, size in costs)
    disk += sum(job.trial.peers * timings[_shape(job)].model_bytes for job in leaders)
    cache = sum(assignment.material.frames(role).path.stat().st_size for role in ROLES)
    budget = experiment.search.time_budget
    cut = " Pruning or the time budget may shorten it." * bool(budget or experiment.search.prune)
    console.print(f"Time: about {duration(seconds)} ({seconds:.0f} s), {share}.{cut}")
    console.print(
        f"Disk: about {disk / 1e6:,.0f} MB in {assignment.folder.path}, "
        f"besides {cache / 1e6:,.0f} MB of decoded frames that are now in the cache."
    )


def _missing_jobs(experiment: Experiment, assignment: Assignment) -> list[Job]:
    search, folder = experiment.search, assignment.folder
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
    jobs = jobs_for(searching + confirming, assignment.material.dataset.graded)
    return [job for job in jobs if isinstance(job, TrialJob) or not _is_over(folder, job.name)]


def _is_over(folder: SearchFolder, job: str) -> bool:
    result = is_whole(folder.result_file(job)) and folder.result(job)
    return bool(result and not result.passing)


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
            f"  {prior.title}: {prior.epochs} epochs, shared by {users[prior.name]}", style="dim"
        )


def _setting(job: Job) -> Setting:
    if isinstance(job, TrialJob):
        return job.trial.setting
    return Setting("all-samples", {}, "all", job.model, replace(job.recipe, exchange_every="epoch"))


def _shape(job: Job) -> str:
    """Name what decides the speed of a job's epochs."""
    setting = _setting(job)
    recipe = setting.recipe
    batches = recipe.batch_size, recipe.crop, recipe.augmentation, recipe.exchange_every
    return repr((setting.model, setting.make_strategy().classifiers, batches))


def _timings(jobs: list[Job], assignment: Assignment) -> tuple[float, dict[str, Timing]]:
    """Return how long a worker takes to start, and the timing of each shape of job."""
    settings, share = {_shape(job): _setting(job) for job in jobs}, assignment.share
    rivals = 1 if share.gpus == 1 else min(share.slots, MAX_RIVAL_PROCESSES)
    asked = time.time()
    ready, timings = measure_apart(assignment, list(settings.values()), rivals)
    return ready - asked, dict(zip(settings, timings, strict=True))


def _cost(job: Job, timing: Timing, assignment: Assignment) -> tuple[float, int]:
    """Return a job's seconds and bytes."""
    material = assignment.material
    if isinstance(job, PriorJob):
        seconds = JOB_SECONDS + job.epochs * timing.training + timing.scoring
        return seconds, JOB_BYTES + timing.model_bytes + 16 * material.boxes("train")
    trial, recipe = job.trial, job.trial.setting.recipe
    final = material.windows("selection") + material.windows("test") * (trial.stage == "confirm")
    if trial.setting.labelling:
        return _cost_of_cycles(trial, timing, material, final)
    passes = recipe.epochs - 1 if recipe.exchange_every == "epoch" else 0
    curve = min(curve_frames(material.windows("train")), material.windows("selection"))
    seconds = recipe.epochs * (timing.training + curve * timing.frame)
    seconds += passes * timing.scoring + final * timing.frame
    size = (recipe.epochs + 1) * material.boxes("train") * CONFIDENCE_ROW_BYTES
    size += timing.model_bytes * (trial.stage == "confirm") + final * MATCH_BYTES_PER_FRAME
    return JOB_SECONDS + trial.peers * seconds, JOB_BYTES + trial.peers * size


def _cost_of_cycles(
    trial: Trial, timing: Timing, material: Material, final: int
) -> tuple[float, int]:
    assert trial.setting.labelling
    strategy, frames = trial.setting.make_strategy(), material.windows("train")
    sizes, epochs = trial.setting.labelling.sizes(frames), trial.setting.recipe.epochs
    phases, labelled = strategy.phases, sum(sizes) / frames
    steps = 1 + sum(p.share for p in phases if p.unlabelled_loss) / sum(p.share for p in phases)
    tables = epochs if strategy.paces else 1
    pools = 0 if strategy.pick.is_random else sum(frames - size for size in sizes[:-1])
    seconds = labelled * (epochs * steps * timing.training + tables * timing.scoring)
    seconds += (len(sizes) * final + pools) * timing.frame
    size = tables * labelled * material.boxes("train") * CONFIDENCE_ROW_BYTES
    size += timing.model_bytes * (trial.stage == "confirm")
    size += len(sizes) * final * MATCH_BYTES_PER_FRAME
    return JOB_SECONDS + trial.peers * seconds, JOB_BYTES + trial.peers * int(size)

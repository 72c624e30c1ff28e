"""`--dry-run`: the trials and priors that a search would run, and its time and disk."""

import time
from collections import Counter
from dataclasses import replace
from statistics import fmean

from rich.console import Console

from search.config.sections import Search
from search.config.setting import Setting
from search.planning.cost import Timing, Work
from search.planning.sampling import Sampler, likely_samplers
from search.planning.timing import measure_apart
from search.planning.workload import rerun_jobs, search_jobs, with_priors
from search.results.intervals import MIN_CLIPS, MIN_SEEDS, Family
from search.results.looks import family_of_a_look
from search.store.conditions import Condition
from search.store.folder import SearchFolder
from search.store.jobs import Job, PriorJob, Trial, TrialJob, is_short
from search.store.manifest import Manifest
from search.wording import assignments, duration
from search.worker.state import SearchContext

MAX_RIVAL_PROCESSES = 4  # trials slow each other, so several are timed side by side
LISTED_TRIALS = 20  # per entry
# Standard deviations of a difference in AP50, by seed and by clip: middling for the Halmstad birds.
USUAL_BY_SEED, USUAL_BY_CLIP = 0.015, 0.07
# Measured on two cores, in units of one worker's start: the command, Ray, MLflow and the report.
FIXED_STARTS = 4.5
FIXED_BYTES = 2_500_000


def print_estimate(
    console: Console, conditions: list[Condition], manifest: Manifest, context: SearchContext
) -> None:
    trial_jobs, resources, search = [], context.resources, manifest.search
    for condition, own in zip(conditions, manifest.under_each_condition, strict=True):
        for sampler in likely_samplers(condition, replace(own, search=_unguided(search))):
            missing = _missing_jobs(condition, sampler, context.folder)
            _print_trials(console, condition, sampler, missing)
            trial_jobs += missing
    if search.is_adaptive and any(manifest.searched.values()):
        name = search.sampler["name"].upper()
        console.print(f"{name} chooses from results, so its later settings will differ from these.")
    jobs = [
        j
        for j in with_priors(trial_jobs)
        if isinstance(j, TrialJob) or not context.folder.is_over(j.name)
    ]
    _print_priors(console, jobs)
    _print_sharpness(console, conditions[0])
    if not jobs:
        return
    with console.status("Timing a few steps"):
        start, timings = _timings(jobs, context)
    costs = [(Work.of(job, context.data[job.home]), timings[_shape(job)]) for job in jobs]
    busy = [work.seconds(timing) for work, timing in costs]
    # The last jobs leave some workers idle: on average for half a job.
    seconds = sum(busy) / resources.slots + fmean(busy) * (1 - 1 / resources.slots)
    seconds += FIXED_STARTS * start + sum(timing.warm_up for timing in timings.values())
    leaders = {job.trial.label: job for job in jobs if isinstance(job, TrialJob)}.values()
    disk = FIXED_BYTES + sum(work.bytes(timing) for work, timing in costs)
    disk += sum(job.trial.peers * timings[_shape(job)].model_bytes for job in leaders)
    cache = sum(each.data.prepare(each.experiment.crops) for each in conditions)
    cut = (
        " Pruning or the time budget may shorten it." if search.time_budget or search.prune else ""
    )
    if search.spare_seeds and manifest.labels[1:]:
        cut += f" A comparison that stays open gets {len(search.spare_seeds)} more seeds."
    console.print(f"Time: about {duration(seconds)} ({seconds:.0f} s), {resources}.{cut}")
    console.print(
        f"Disk: about {disk / 1e6:,.0f} MB in {context.folder.path}, "
        f"besides {cache / 1e6:,.0f} MB of decoded frames that are now in the cache."
    )


def _unguided(search: Search) -> Search:
    return replace(search, sampler={"name": "random"}) if search.is_adaptive else search


def _missing_jobs(condition: Condition, sampler: Sampler, folder: SearchFolder) -> list[TrialJob]:
    search, label = condition.experiment.search, sampler.label
    own = (t for t in folder.trials() if (t.condition, t.label) == (condition.name, label))
    done = Counter((trial.stage, trial.seed) for trial in own if folder.is_over(trial.name))
    history: list[tuple[Trial, None]] = []
    while len(history) < sampler.trials and (proposal := sampler.propose(history)):
        trial = Trial.of(0, label, "search", search.seed, proposal.setting, notes=proposal.notes)
        history.append((trial, None))
    missing = [trial.setting for trial, _ in history[done["search", search.seed] :]]
    seeds = [
        s for s in search.confirm_seeds if missing or done["confirm", s] < len(condition.folds)
    ]
    reruns = rerun_jobs(condition, label, history[0][0].setting, seeds)
    return search_jobs(condition, label, missing) + reruns


def _print_trials(
    console: Console, condition: Condition, sampler: Sampler, jobs: list[TrialJob]
) -> None:
    searching = {job.trial.number: job.trial for job in jobs if job.trial.stage == "search"}
    reruns = sum(job.trial.stage == "confirm" for job in jobs)
    label = f"{sampler.label} ({condition.name})" if condition.name else sampler.label
    short = sum(map(is_short, jobs))
    halved = f", with {short} short runs in place of most" if short else ""
    console.print(f"{label}: {len(searching)} search and {reruns} confirm trials{halved}")
    for trial in list(searching.values())[: LISTED_TRIALS if sampler.keys else 0]:
        console.print(f"  {assignments(trial.setting.flat(), sampler.keys)}", style="dim")


def _print_sharpness(console: Console, condition: Condition) -> None:
    search, later = condition.experiment.search, len(condition.experiment.entries) - 1
    seeds, clips = len(search.every_seed), sum(len(each.dataset.test) for each in condition.folds)
    if later and seeds >= MIN_SEEDS and clips >= MIN_CLIPS:
        family = family_of_a_look(Family(later, clips), search)
        least = family.detectable(seeds, USUAL_BY_SEED**2, USUAL_BY_CLIP**2 / clips)
        console.print(
            f"With {seeds} seeds and {clips} test clips it can detect a difference of about "
            f"{least:.2f} in AP, four times in five. That is if seeds and clips differ as they "
            "typically do on real birds: it may be half or twice that."
        )


def _print_priors(console: Console, jobs: list[Job]) -> None:
    trial_jobs = [job for job in jobs if isinstance(job, TrialJob)]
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
    return repr((job.home, setting.model, setting.make_strategy().classifiers, batches))


def _timings(jobs: list[Job], context: SearchContext) -> tuple[float, dict[str, Timing]]:
    """Return how long a worker takes to start, and the timing of each shape of job."""
    settings, resources = (
        {_shape(job): (job.home, _setting(job)) for job in jobs},
        context.resources,
    )
    rivals = 1 if resources.gpus == 1 else min(resources.slots, MAX_RIVAL_PROCESSES)
    asked = time.time()
    ready, timings = measure_apart(context, list(settings.values()), rivals)
    return ready - asked, dict(zip(settings, timings, strict=True))

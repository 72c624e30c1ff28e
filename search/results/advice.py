"""Why the winner won, and what to do next, in words."""

from typing import Any

from search.results.intervals import MIN_CLIPS
from search.results.search_results import SearchResults
from search.wording import counted


def rule(results: SearchResults) -> str:
    choice, first, metric = results.choice, results.manifest.labels[0], results.objective
    leader, margin = choice.leader, choice.margin
    reruns = f" over {counted(len(leader.confirmed), 'rerun')}" if leader.confirmed else ""
    if margin is None:
        score = leader.score(results.metric)
        return f"{leader.label} has the best {metric} on the selection clips{reruns}: {score:.3f}."
    lead = f"{leader.label} leads {first} by {margin.mean:.3f} in {metric} on the selection clips"
    if choice.entry is leader:
        return f"{lead}{reruns}, which is more than the seeds' noise."
    return f"{lead}{reruns}. That is within the seeds' noise, so the baseline is handed over."


def next_steps(results: SearchResults) -> list[str]:
    search, steps = results.manifest.search, []
    own = [c for c in results.comparisons if c.metric == results.objective]
    unclear = [each for each in own if each.verdict == "unclear"]
    if results.failed:
        steps.append("Read error.txt in the folders of the failed trials.")
    if own and not search.confirm_seeds[1:]:
        steps.append("For a verdict, set search.seeds to 3 or more, and run the same command.")
    elif reach := [c.seeds + c.interval.more_seeds for c in unclear if c.interval.more_seeds]:
        # Adding seeds to these until a verdict appears would make false ones more likely.
        fresh = f"search.seeds: {min(reach)} and search.seed: {search.every_seed.stop}"
        steps.append(f"To settle more, start a search in a new folder, with {fresh}.")
    elif unclear:
        folds = "" if search.folds else ", or set search.folds to test on the training scenes too"
        steps.append(f"To settle what is unclear, label more test clips{folds}.")
    trial = "Try the detector, from this folder: fbod-search detect best VIDEO --output found.csv"
    return [*steps, *cautions(results), trial]


def cautions(results: SearchResults) -> list[str]:
    clips = len(results.folder.matches(results.winner[0], "selection")[0].boxes)
    few = f"Check the threshold on other footage: only {counted(clips, 'clip')} chose it."
    return [few] if clips < MIN_CLIPS else []


def at_its_threshold(best: dict[str, Any]) -> str:
    return (
        "At its threshold of {threshold:.2f} it finds {recall_at_threshold:.0%} of the test "
        "objects, and {fdr_at_threshold:.0%} of its detections match no label."
    ).format(**best)

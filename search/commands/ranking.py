"""What the terminal shows when a search ends."""

import os
import shlex
from statistics import fmean
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from search.results import advice
from search.results.comparisons import Comparison
from search.results.search_results import SearchResults
from search.wording import assignments, plus_minus


def print_ranking(
    console: Console, results: SearchResults, summary: dict[str, Any], local_ui: bool
) -> None:
    for each in results.under_each_condition:
        _print_condition(console, each)
    manifest, best, (trial, _) = results.manifest, summary["best"], results.winner
    chosen = assignments(trial.setting.flat(), manifest.searched[trial.label])
    where = os.path.relpath(results.folder.path)
    where = str(results.folder.path) if where.startswith("..") else where
    title = f"{trial.title} ({chosen})" if chosen else trial.title
    console.print(f"\nBest      {title}: test {results.metric} {best['test'][results.metric]:.3f}")
    for sentence in (
        advice.rule(results),
        advice.at_its_threshold(best),
        *advice.cautions(results),
    ):
        console.print(f"          {sentence}")
    cost = f", the mean of {trial.peers} peers: {trial.peers} times the work of one"
    console.print(f"Detector  {where}/best{cost if best['averaged'] else ''}")
    console.print(f"Report    {where}/{results.folder.latest_report.name}")
    ui = f"fbod-search ui {shlex.quote(where)}"
    console.print(
        f"MLflow    {ui if local_ui else f'experiment {manifest.name!r} at your tracking.uri'}"
    )


def _print_condition(console: Console, results: SearchResults) -> None:
    metric, manifest = results.objective, results.manifest
    verdicts = {c.label: c for c in results.comparisons if c.metric == metric}
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    confirmed = results.reported[0] == "test"
    tested = [metric, *manifest.operating_metrics] if confirmed else []
    headers = [f"test\n{name.removesuffix('_at_threshold')}" for name in tested]
    against = [f"against {manifest.labels[0]}"] if confirmed else []
    for header in (manifest.condition or "entry", f"selection\n{metric}", *headers, *against):
        table.add_column(header, overflow="fold")
    for entry in results.ranking:
        means = (f"{fmean(own):.3f}" if (own := entry.values("test", n)) else "" for n in tested)
        verdict = [_against(verdicts.get(entry.label))] if confirmed else []
        table.add_row(entry.label, f"{entry.score(results.metric):.3f}", *means, *verdict)
    for each in results.failures:
        if each.standing is None:
            table.add_row(each.label, "failed" if each.decisive else "unfinished")
    console.print(table, soft_wrap=False)
    for sentence in (sentence for each in results.failures for sentence in each.sentences):
        console.print(sentence)
    console.print(results.verdict)
    if curves := results.label_curves:
        _print_curves(console, curves, results.metric)


def _print_curves(console: Console, curves: dict[str, Any], metric: str) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    saved = [f"labels saved over {curves['random']}"] if curves["random"] else []
    heading = f"{curves['clips']} {metric} at labels"
    for header in (heading, *map(str, curves["entries"][0]["labels"]), *saved):
        table.add_column(header, overflow="fold")
    for entry in curves["entries"]:
        saving = (
            [plus_minus(entry["labels_saved"], entry["labels_saved_interval"])] if saved else []
        )
        table.add_row(entry["label"], *(f"{mean:.3f}" for mean in entry["mean"]), *saving)
    console.print(table, soft_wrap=False)
    for label in curves["tied"]:
        console.print(f"{label} found all frames equally uncertain, so it picked them in order.")


def _against(comparison: Comparison | None) -> str:
    if comparison and comparison.failed:
        return "failed"
    return f"{comparison.interval} {comparison.verdict}" if comparison and comparison.seeds else ""

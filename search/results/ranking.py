"""What the terminal shows when a search ends."""

import os
import shlex
from statistics import fmean
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from search.results.outcome import Outcome
from search.wording import assignments


def print_ranking(
    console: Console, outcome: Outcome, summary: dict[str, Any], local_ui: bool
) -> None:
    metric, manifest = outcome.metric, outcome.manifest
    verdicts = {c["label"]: c for c in summary["comparisons"] if c["metric"] == metric}
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for header in ("entry", f"selection\n{metric}", f"test\n{metric}", "test\nfdr", "test\nrecall"):
        table.add_column(header, overflow="fold")
    table.add_column(f"against {manifest.labels[0]}", overflow="fold")
    figures = [("selection", metric), ("test", metric), ("test", "fdr"), ("test", "recall")]
    for entry in outcome.ranking:
        values = (entry.values(role, name) for role, name in figures)
        means = (f"{fmean(seeds):.3f}" if seeds else "" for seeds in values)
        table.add_row(entry.label, *means, _against(verdicts.get(entry.label)))
    console.print(table, soft_wrap=False)
    console.print(summary["verdict"])

    best, (trial, _) = summary["best"], outcome.winner
    chosen = assignments(trial.setting.flat(), manifest.searched[trial.label])
    where = os.path.relpath(outcome.folder.path)
    where = str(outcome.folder.path) if where.startswith("..") else where
    title = f"{trial.title} ({chosen})" if chosen else trial.title
    console.print(f"\nBest      {title}: test {metric} {best['test'][metric]:.3f}")
    console.print(f"Detector  {where}/best")
    console.print(f"Report    {where}/report.html")
    ui = f"fbod-search ui {shlex.quote(where)}"
    console.print(
        f"MLflow    {ui if local_ui else f'experiment {manifest.name!r} at your tracking.uri'}"
    )


def _against(comparison: dict[str, Any] | None) -> str:
    if comparison is None or comparison["difference"] is None:
        return ""
    low, high = comparison["low"], comparison["high"]
    bounds = "" if low is None else f" ± {(high - low) / 2:.3f}"
    return f"{comparison['difference']:+.3f}{bounds} {comparison['verdict']}"

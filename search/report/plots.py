"""The report's plots. A band is the 95% interval of the mean over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from fbod.storage.formats import read_table
from search.report.charts import Look, look, panel, shortened
from search.results.comparisons import Comparison
from search.results.intervals import over_seeds
from search.results.search_results import SearchResults
from search.results.standings import Finished, Standing

VERDICT_LOOKS: dict[str, Look] = {
    "better": {"color": "#1a7f37", "marker": "^"},
    "worse": {"color": "#cf222e", "marker": "v"},
    "unclear": {"color": "#57606a", "marker": "o"},
    "failed": {"color": "#cf222e", "marker": "x"},
}
RECALLS = np.linspace(0, 1, 101)
PACING = {"threshold": "Threshold", "admitted": "Share of boxes admitted", "weight": "Mean weight"}


def forest(comparisons: list[Comparison], first: str) -> Figure:
    """One metric's, with a heading for each condition."""
    rows: list[Comparison | str] = []
    for before, each in zip([None, *comparisons], comparisons, strict=False):
        is_new = each.condition and each.condition != (before and before.condition)
        rows += [each.condition, each] if is_new else [each]
    ticks = [shortened(row if isinstance(row, str) else row.label) for row in rows]
    legend = {k: v for k, v in VERDICT_LOOKS.items() if any(c.verdict == k for c in comparisons)}
    figure, axes = panel(legend, 0.9 + 0.2 * len(rows), 0.2 + 0.062 * max(map(len, ticks)))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), ticks)
    axes.tick_params("y", length=0)
    for number, (row, tick) in enumerate(zip(rows, axes.get_yticklabels(), strict=True)):
        if isinstance(row, str):
            tick.set_fontweight("bold")
            continue
        found, own = row.interval, VERDICT_LOOKS[row.verdict]
        if found.low is not None and found.high is not None:
            axes.plot([found.low, found.high], [number, number], color=own["color"], linewidth=2)
        if row.failed or found.mean is not None:
            axes.plot(0 if row.failed else found.mean or 0, number, markersize=5, **own)
    metric = comparisons[0].metric
    title = (
        "fdr at equal recall: left is better" if metric == "fdr" else f"{metric}: right is better"
    )
    axes.set_title(title, loc="right")
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"minus {shortened(first)}")
    return figure


@dataclass(frozen=True)
class Plots:
    """Of one condition."""

    results: SearchResults

    def by_labels(self) -> Figure:
        (role, entries), metric = self.results.reported, self.results.metric
        figure, axes = self._panel(entries, f"On the {role} clips", "labelled frames", metric)
        for entry in entries:
            labels = entry.best[1].labels
            self._band(axes, entry, labels, [r.by_cycle(role, metric) for _, r in entry.runs])
            axes.set_xticks(labels[:: 1 + len(labels) // 7])
        return figure

    def loss_by_cycle(self) -> Figure:
        entries = self.results.entries
        figure, axes = self._panel(entries, "Training loss, with each phase's terms", "cycle", "")
        for entry in entries:
            curves = self._curves(entry, "loss")
            cycles = np.linspace(0, len(entry.best[1].cycles), len(curves[0]), endpoint=False)
            self._band(axes, entry, cycles, curves, most=np.inf)
        axes.locator_params("x", integer=True)
        return figure

    def by_epoch(self, key: str) -> Figure:
        """Epochs count from 0, as in the confidence tables and in MLflow."""
        entries, is_pacing = self.results.entries, key in PACING
        title = PACING.get(key, "After each epoch, on selection frames")
        figure, axes = self._panel(entries, title, "paced epoch", "" if is_pacing else key)
        for entry in entries:
            curves = self._curves(entry, key)
            self._band(axes, entry, range(len(curves[0])), curves, np.inf if is_pacing else 1)
        axes.locator_params("x", integer=True)
        return figure

    def varies(self, key: str) -> bool:
        curves = (curve for entry in self.results.entries for curve in self._curves(entry, key))
        return len({value for curve in curves for value in curve}) > 1

    def precision(self) -> Figure:
        (role, entries), folder = self.results.reported, self.results.folder
        title = f"At IoU 0.5, on the {role} clips"
        figure, axes = self._panel(entries, title, "recall", "precision")
        for entry in entries:
            peers = (folder.matches(trial, role) for trial, _ in entry.runs)
            curves = [np.mean([each.precision_at(RECALLS) for each in own], 0) for own in peers]
            self._band(axes, entry, RECALLS, curves)
        return figure

    def disagreement(self, entry: Standing) -> Figure:
        figure, axes = panel(height=3.0)
        trial = entry.evidence[0][0]
        table = read_table(self.results.folder.confidence_files(trial)[-1])
        first, second = table["confidence"].to_numpy().reshape(trial.peers, -1)[:2]
        counts = np.histogram2d(second, first, bins=40, range=[(0, 1), (0, 1)])[0]
        axes.imshow(
            counts, norm=LogNorm(), origin="lower", extent=(0, 1, 0, 1), interpolation="none"
        )
        axes.plot([0, 1], [0, 1], color="grey", linewidth=0.6)
        axes.set(title=shortened(entry.label), xlabel="peer 0", ylabel="peer 1")
        return figure

    def slice(self, entry: Standing, runs: list[Finished], key: str, share: float | None) -> Figure:
        figure, axes = panel(height=2.0, left=0.7)
        points = [(t.setting.flat(), r.merit(self.results.metric)) for t, r in runs]
        values = [setting[key] for setting, _ in points if key in setting]
        scores = [score for setting, score in points if key in setting]
        numeric = all(type(value) in (int, float) for value in values)
        shown = values if numeric else list(map(str, values))
        axes.plot(shown, scores, linestyle="", alpha=0.7, **self._look(entry))
        if numeric and values and 0 < 30 * min(values) < max(values):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
        title = shortened(entry.label) + (f": explains {share:.0%}" if share else "")
        axes.set(xlabel=key, ylabel=self.results.objective, title=title)
        return figure

    def pareto(self) -> Figure:
        (across, up, *_), entries = self.results.manifest.objectives, self.results.entries
        figure, axes = self._panel(entries, "The front is ringed", across, up)
        front = {trial.number for trial, _ in self.results.pareto}
        for entry in entries:
            axes.scatter(
                [result.merit(across) for _, result in entry.searched],
                [result.merit(up) for _, result in entry.searched],
                edgecolors=["black" if t.number in front else "none" for t, _ in entry.searched],
                **self._look(entry),
            )
        return figure

    def _look(self, entry: Standing) -> Look:
        return look(self.results.manifest.labels.index(entry.label))

    def _panel(self, entries: list[Standing], title: str, x: str, y: str) -> tuple[Figure, Axes]:
        figure, axes = panel({entry.label: self._look(entry) for entry in entries})
        axes.set(title=title, xlabel=x, ylabel=y)
        return figure, axes

    def _band(
        self, axes: Axes, entry: Standing, x: Any, by_seed: Sequence, most: float = 1
    ) -> None:
        values, own = np.array(by_seed, float), self._look(entry)
        mean, half = values.mean(0), np.array(list(map(over_seeds, values.T)), float)
        axes.plot(x, mean, markevery=1 + len(mean) // 12, **own)
        band = (mean - half).clip(0, most), (mean + half).clip(0, most)
        axes.fill_between(x, *band, color=own["color"], alpha=0.12, linewidth=0)

    def _curves(self, entry: Standing, key: str) -> list[list[float]]:
        curves = (self.results.folder.curve(trial.name) for trial, _ in entry.runs)
        return [[point[key] for point in curve] for curve in curves]

"""The report's plots."""

from dataclasses import dataclass

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from fbod.storage.formats import read_table
from search.report.charts import chart, colour, panels
from search.results.search_results import SearchResults
from search.results.standings import Standing

VERDICT_COLOURS = {
    "better": "#1a7f37",
    "worse": "#cf222e",
    "unclear": "#57606a",
    "failed": "#cf222e",
}
RECALLS = np.linspace(0, 1, 201)
LONGEST_TICK = 32


@dataclass(frozen=True)
class Plots:
    results: SearchResults

    def colour(self, label: str) -> str:
        return colour(self.results.manifest.labels.index(label))

    @chart
    def forest(self) -> Figure:
        comparisons, (first, *labels) = self.results.comparisons, self.results.manifest.labels
        metrics = list(dict.fromkeys(comparison.metric for comparison in comparisons))
        ticks = [label[:LONGEST_TICK] for label in labels]
        room = 0.4 + 0.075 * max(map(len, ticks))
        figure, axes = panels(len(metrics), len(metrics), 1.0 + 0.32 * len(labels), room)
        for panel, metric in zip(axes, metrics, strict=True):
            panel.axvline(0, color="black", linewidth=0.8)
            for row, comparison in enumerate(c for c in comparisons if c.metric == metric):
                found, shade = comparison.interval, VERDICT_COLOURS[comparison.verdict]
                if found.low is not None and found.high is not None:
                    panel.plot([found.low, found.high], [row, row], color=shade, linewidth=2)
                if comparison.failed:
                    panel.text(0, row, " failed", color=shade, va="center")
                elif found.mean is not None:
                    panel.plot(found.mean, row, "o", color=shade)
            panel.set_yticks(range(len(ticks)), ticks if panel is axes[0] else [""] * len(ticks))
            title = (
                "fdr at equal recall (left is better)"
                if metric == "fdr"
                else f"{metric} (right is better)"
            )
            panel.set(
                ylim=(len(ticks) - 0.5, -0.5), title=title, xlabel=f"minus {first[:LONGEST_TICK]}"
            )
        return figure

    @chart
    def by_labels(self) -> Figure:
        curves = self.results.label_curves or {}
        figure, (accuracy, losses) = panels(2, 2, height=3.4)
        for curve in curves["entries"]:
            shade, mean = self.colour(curve["label"]), np.array(curve["mean"])
            half = np.array(curve["interval"], float)
            accuracy.plot(curve["labels"], mean, ".-", color=shade)
            band = (mean - half).clip(0, 1), (mean + half).clip(0, 1)
            accuracy.fill_between(curve["labels"], *band, color=shade, alpha=0.12, linewidth=0)
            accuracy.set_xticks(curve["labels"][:: 1 + len(curve["labels"]) // 10])
        for entry in self.results.entries:
            loss = self._mean_curve(entry, "loss")
            cycles = np.linspace(0, len(entry.best[1].cycles), len(loss), endpoint=False)
            losses.plot(cycles, loss, color=self.colour(entry.label), linewidth=1)
        title = f"On the {curves['clips']} clips"
        accuracy.set(xlabel="labelled frames", ylabel=self.results.metric, title=title)
        losses.set(xlabel="cycle", title="Training loss, with each phase's own terms")
        losses.locator_params("x", integer=True)
        return figure

    @chart
    def learning(self, role: str) -> Figure:
        figure, (by_epoch, by_recall) = panels(2, 2, height=3.2)
        metric = self.results.metric
        for entry in self.results.entries:
            shade, curve = self.colour(entry.label), self._mean_curve(entry, metric)
            by_epoch.plot(np.arange(len(curve)) + 1, curve, ".-", color=shade)
            if entry.confirmed or role == "selection":
                peers = [
                    m
                    for trial, _ in entry.evidence
                    for m in self.results.folder.matches(trial, role)
                ]
                precision = np.mean([matches.precision_at(RECALLS) for matches in peers], axis=0)
                by_recall.plot(RECALLS, precision, color=shade)
        by_epoch.set(
            xlabel="paced epochs done", ylabel=metric, title="Learning, on selection frames"
        )
        by_epoch.locator_params("x", integer=True)
        by_recall.set(xlabel="recall", ylabel="precision", title=f"At IoU 0.5, on the {role} clips")
        return figure

    @chart
    def pacing(self) -> Figure:
        figure, axes = panels(3, 3)
        titles = {
            "threshold": "Threshold",
            "admitted": "Share of boxes admitted",
            "weight": "Mean weight",
        }
        for panel, (key, title) in zip(axes, titles.items(), strict=True):
            for entry in self.results.entries:
                panel.plot(self._mean_curve(entry, key), ".-", color=self.colour(entry.label))
            panel.set(title=title, xlabel="paced epoch")
            panel.locator_params("x", integer=True)
        return figure

    @chart
    def disagreement(self, entries: list[Standing]) -> Figure:
        figure, axes = panels(len(entries), max(3, min(4, len(entries))), height=3.1)
        for panel, entry in zip(axes, entries, strict=True):
            trial = entry.evidence[0][0]
            table = read_table(self.results.folder.confidence_files(trial)[-1])
            first, second = table["confidence"].to_numpy().reshape(trial.peers, -1)[:2]
            counts = np.histogram2d(second, first, bins=40, range=[(0, 1), (0, 1)])[0]
            panel.imshow(
                counts, norm=LogNorm(), origin="lower", extent=(0, 1, 0, 1), interpolation="none"
            )
            panel.plot([0, 1], [0, 1], color="grey", linewidth=0.6)
            panel.set(title=entry.label[:LONGEST_TICK], xlabel="peer 0", ylabel="peer 1")
        return figure

    @chart
    def slices(self, entry: Standing, importances: dict[str, float]) -> Figure:
        keys, metric = self.results.manifest.searched[entry.label], self.results.metric
        figure, axes = panels(len(keys), 4, height=2.3)
        for panel, key in zip(axes, keys, strict=True):
            points = [(t.setting.flat(), r.merit(metric)) for t, r in entry.searched]
            values = [setting[key] for setting, _ in points if key in setting]
            numeric = all(type(value) in (int, float) for value in values)
            scores = [score for setting, score in points if key in setting]
            panel.plot(
                values if numeric else list(map(str, values)),
                scores,
                "o",
                color=self.colour(entry.label),
                alpha=0.7,
            )
            if numeric and values and 0 < 30 * min(values) < max(values):
                panel.set_xscale("log")
                panel.xaxis.set_major_formatter("{x:g}")
                panel.xaxis.set_minor_formatter("")
            title = f"importance {importances[key]:.0%}" if key in importances else ""
            panel.set(
                xlabel=key, title=title, ylabel=self.results.objective if panel is axes[0] else ""
            )
        return figure

    @chart
    def pareto(self) -> Figure:
        figure, (panel,) = panels(1, 2, height=3.2)
        across, up = self.results.manifest.search.metric[:2]
        front = {trial.number for trial, _ in self.results.pareto}
        for entry in self.results.entries:
            panel.scatter(
                [result.merit(across) for _, result in entry.searched],
                [result.merit(up) for _, result in entry.searched],
                color=self.colour(entry.label),
                edgecolors=[
                    "black" if trial.number in front else "none" for trial, _ in entry.searched
                ],
            )
        panel.set(xlabel=across, ylabel=up)
        return figure

    def _mean_curve(self, entry: Standing, key: str) -> np.ndarray:
        curves = (self.results.folder.curve(trial.name) for trial, _ in entry.evidence)
        return np.mean([[point[key] for point in curve] for curve in curves], axis=0)

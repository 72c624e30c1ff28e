"""The results as a paper would print them: as CSV, Markdown and LaTeX."""

import re
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from fbod.evaluation.metrics import AT_THRESHOLD, METRICS
from fbod.storage.atomic import write_text
from fbod.storage.outputs import output
from fbod.storage.spreadsheets import write_csv
from search.report.latex import Block, latex_tables
from search.results.comparisons import Comparison
from search.results.failures import Failures
from search.results.intervals import over_seeds
from search.results.search_results import SearchResults
from search.results.standings import Standing
from search.store.folder import SearchFolder
from search.wording import PROTOCOLS, assignments

HEADINGS = ["Strategy", "Seeds", "AP50", "AP75", "AP", "FDR", "Recall"]


@dataclass(frozen=True)
class Row:
    label: str
    seeds: int
    failed: int  # runs that count against it
    setting: str  # of the keys that were searched
    figures: dict[str, tuple[float, float | None]]  # by metric: the mean and half its interval
    against: dict[str, Comparison]  # the first entry, by metric

    @classmethod
    def of(cls, entry: Standing, role: str, results: SearchResults) -> "Row":
        values = {name: entry.values(role, name) for name in (*METRICS, *AT_THRESHOLD)}
        return cls(
            entry.label,
            len(entry.runs),
            len(entry.failed),
            assignments(entry.best[0].setting.flat(), results.manifest.searched[entry.label]),
            {name: (fmean(seeds), over_seeds(seeds)) for name, seeds in values.items()},
            {c.metric: c for c in results.comparisons if c.label == entry.label and c.seeds},
        )

    @classmethod
    def without_figures(cls, failures: Failures, results: SearchResults) -> "Row":
        against = {c.metric: c for c in results.comparisons if c.label == failures.label}
        return cls(failures.label, 0, len(failures.reruns or failures.searches), "", {}, against)

    def figure(self, metric: str) -> str:
        if not self.figures:
            return "failed"
        mean, half = self.figures[metric]
        return f"{mean:.3f}" + ("" if half is None else f" ± {half:.3f}")

    def cells(self, metrics: list[str]) -> list[str]:
        seeds = f"{self.seeds} of {self.seeds + self.failed}" if self.failed else str(self.seeds)
        return [seeds, *map(self.figure, metrics)]

    def difference(self, metric: str) -> str:
        if not (comparison := self.against.get(metric)):
            return ""
        if comparison.failed:
            return "failed"
        found = comparison.interval
        if found.low is None:
            return f"{found.mean:+.3f}"
        return f"{found.mean:+.3f} ({found.low:+.3f} to {found.high:+.3f}), {comparison.verdict}"


@dataclass(frozen=True)
class Group:
    condition: str
    role: str  # the clips that its figures come from
    rows: list[Row]

    @classmethod
    def of(cls, results: SearchResults) -> "Group":
        role, entries = results.reported
        rows = [Row.of(entry, role, results) for entry in entries]
        shown = {row.label for row in rows}
        failed = [each for each in results.failures if each.decisive and each.label not in shown]
        rows += [Row.without_figures(each, results) for each in failed]
        return cls(results.manifest.condition, role, rows)


@dataclass(frozen=True)
class ResultsTable:
    groups: list[Group]
    metrics: list[str]  # under `HEADINGS`
    compared: list[str]  # the metrics that get a column of differences
    caption: str

    @classmethod
    def of(cls, results: SearchResults) -> "ResultsTable":
        groups = [group for each in results.under_each_condition if (group := Group.of(each)).rows]
        manifest, rows = results.manifest, [row for group in groups for row in group.rows]
        compared = [results.objective, "fdr"] if any(row.against for row in rows) else []
        sentences = [
            "On the test clips: the mean and its 95% interval over the seeds."
            if groups[0].role == "test"
            else "Each entry's best search trial, on the clips that chose it, which flatters.",
            PROTOCOLS[manifest.protocol],
        ]
        if compared:
            folds = ", and also on the training scenes in turn" if manifest.search.folds else ""
            sentences.append(
                f"Differences are from {manifest.labels[0]}, paired by seed{folds}. For FDR they "
                "are at equal recall. Their intervals allow for seeds and clips, and those of one "
                f"metric{' and condition' if groups[1:] else ''} hold together at 95%."
            )
        if any(row.failed for row in rows):
            sentences.append("Where runs failed, the figures are of the others, and flatter.")
        for group in groups:
            where = f" ({group.condition})" if group.condition else ""
            sentences += [f"{r.label}{where}: {r.setting}." for r in group.rows if r.setting]
        metrics = [*METRICS[:3], *manifest.operating_metrics]
        return cls(groups, metrics, compared, " ".join(sentences))

    @property
    def difference_headings(self) -> list[str]:
        return [f"{metric.upper()} difference" for metric in self.compared]

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", text)

        named = bool(self.groups[0].condition)
        head = ["Condition"] * named + HEADINGS + list(map(escaped, self.difference_headings))
        lines = [head, ["---"] * (1 + named) + ["---:"] * (len(head) - 1 - named)]
        lines += [
            [escaped(group.condition)] * named
            + [escaped(row.label), *row.cells(self.metrics), *map(row.difference, self.compared)]
            for group in self.groups
            for row in group.rows
        ]
        table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
        return f"{table}\n{escaped(self.caption)}\n"

    @property
    def blocks(self) -> list[Block]:
        """The figures, and below them the differences: side by side they fit no page."""
        figures = {
            g.condition: [[row.label, *row.cells(self.metrics)] for row in g.rows]
            for g in self.groups
        }
        differences = {
            g.condition: [[r.label, *map(r.difference, self.compared)] for r in g.rows if r.against]
            for g in self.groups
        }
        later = [Block([HEADINGS[0], *self.difference_headings], differences)]
        return [Block(HEADINGS, figures), *(later if self.compared else [])]

    def write(self, folder: SearchFolder) -> None:
        rows = [self._record(group, row) for group in self.groups for row in group.rows]
        with output(folder.path / "table.csv") as draft:
            write_csv(draft, max(map(list, rows), key=len), rows)
        texts = {"table.md": self.markdown(), "table.tex": latex_tables(self.blocks, self.caption)}
        for name, text in texts.items():
            with output(folder.path / name) as draft:
                write_text(draft, text)

    def _record(self, group: Group, row: Row) -> dict[str, Any]:
        def figures(names: tuple[str, ...]) -> dict[str, Any]:
            pairs = ((name, *row.figures[name]) for name in names if row.figures)
            return {
                k: v for n, mean, half in pairs for k, v in ((n, mean), (f"{n}_interval", half))
            }

        record = {"label": row.label, "clips": group.role, "seeds": row.seeds} | figures(METRICS)
        for metric in self.compared:
            found = row.against[metric].as_json() if metric in row.against else {}
            keys = ("difference", "low", "high", "verdict")
            record |= {f"{metric}_{key}": found.get(key) for key in keys}
        rest = {"setting": row.setting, "failed": row.failed, "condition": group.condition}
        return record | rest | figures(AT_THRESHOLD)

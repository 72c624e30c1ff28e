"""The results as a paper would print them: as CSV, Markdown and LaTeX."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from fbod.evaluation.metrics import METRICS
from fbod.storage.atomic import write_text
from fbod.storage.outputs import output
from fbod.storage.spreadsheets import write_csv
from search.results.comparisons import Comparison
from search.results.failures import Failures
from search.results.intervals import over_seeds
from search.results.search_results import SearchResults
from search.results.standings import Standing
from search.wording import PROTOCOLS, assignments

HEADINGS = ["Strategy", "Seeds", "AP50", "AP75", "AP", "FDR", "Recall"]
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # else options of the `\\` before
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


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
        values = {name: entry.values(role, name) for name in METRICS}
        return cls(
            entry.label,
            len(entry.evidence),
            len(entry.failed),
            assignments(entry.best[0].setting.flat(), results.manifest.searched[entry.label]),
            {name: (fmean(seeds), over_seeds(seeds)) for name, seeds in values.items()},
            {c.metric: c for c in results.comparisons if c.label == entry.label and c.seeds},
        )

    @classmethod
    def without_figures(cls, failures: Failures, results: SearchResults) -> "Row":
        against = {c.metric: c for c in results.comparisons if c.label == failures.label}
        return cls(failures.label, 0, len(failures.reruns or failures.searches), "", {}, against)

    def cells(self, label: str, plus_minus: str = "±") -> list[str]:
        figures = (
            f"{mean:.3f}" + ("" if half is None else f" {plus_minus} {half:.3f}")
            for mean, half in self.figures.values()
        )
        seeds = f"{self.seeds} of {self.seeds + self.failed}" if self.failed else str(self.seeds)
        return [label, seeds, *(figures if self.figures else ["failed"] * len(METRICS))]

    def difference(self, metric: str, math: str) -> str:
        """`math` goes around each number."""
        if not (comparison := self.against.get(metric)):
            return ""
        if comparison.failed:
            return "failed"
        number, interval = f"{math}{{:+.3f}}{math}".format, comparison.interval
        if interval.low is None:
            return number(interval.mean)
        bounds = f"{number(interval.low)} to {number(interval.high)}"
        return f"{number(interval.mean)} ({bounds}), {comparison.verdict}"


@dataclass(frozen=True)
class ResultsTable:
    role: str  # the clips that its figures come from
    rows: list[Row]
    compared: list[str]  # the metrics that get a column of differences
    caption: str

    @classmethod
    def of(cls, results: SearchResults) -> "ResultsTable":
        (role, entries), manifest = results.reported, results.manifest
        rows = [Row.of(entry, role, results) for entry in entries]
        compared = [results.objective, "fdr"] if any(row.against for row in rows) else []
        shown = {row.label for row in rows}
        failed = [each for each in results.failures if each.decisive]
        rows += [Row.without_figures(each, results) for each in failed if each.label not in shown]
        sentences = [
            "On the test clips: the mean and its 95% interval over the seeds."
            if role == "test"
            else "Each entry's best search trial, on the clips that chose it.",
            PROTOCOLS[manifest.protocol],
        ]
        if compared:
            sentences.append(
                f"Differences are from {manifest.labels[0]}, paired by seed, and for fdr at equal "
                "recall. Their intervals allow for seeds and clips, and hold together at 95%."
            )
        if failed:
            sentences.append("Where runs failed, the figures are of the others, and flatter.")
        sentences += [f"{row.label}: {row.setting}." for row in rows if row.setting]
        return cls(role, rows, compared, " ".join(sentences))

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", text)

        head, *body = self._lines(escaped, "±", "")
        lines = [head, ["---"] + ["---:"] * (len(head) - 1), *body]
        table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
        return f"{table}\n{escaped(self.caption)}\n"

    def latex(self) -> str:
        def escaped(text: str) -> str:
            return text.translate(LATEX_ESCAPES)

        lines = self._lines(escaped, r"$\pm$", "$")
        head, *body = (" & ".join(cells) + r" \\" for cells in lines)
        begin = rf"\begin{{tabular}}{{l{'r' * (len(lines[0]) - 1)}}}"
        caption = rf"% \caption{{{' '.join(escaped(self.caption).split())}}}"
        return "\n".join(
            [begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", caption, ""]
        )

    def write(self, results: SearchResults) -> None:
        rows = list(map(self._record, self.rows))
        with output(results.folder.path / "table.csv") as draft:
            write_csv(draft, list(rows[0]), rows)
        for name, text in (("table.md", self.markdown()), ("table.tex", self.latex())):
            with output(results.folder.path / name) as draft:
                write_text(draft, text)

    def _lines(self, escaped: Callable[[str], str], plus_minus: str, math: str) -> list[list[str]]:
        head = HEADINGS + [escaped(f"{metric.upper()} difference") for metric in self.compared]
        return [head] + [
            row.cells(escaped(row.label), plus_minus)
            + [row.difference(metric, math) for metric in self.compared]
            for row in self.rows
        ]

    def _record(self, row: Row) -> dict[str, Any]:
        record: dict[str, Any] = {"label": row.label, "clips": self.role, "seeds": row.seeds}
        for name, (mean, half) in row.figures.items():
            record |= {name: mean, f"{name}_interval": half}
        for metric in self.compared:
            figures = row.against[metric].as_json() if metric in row.against else {}
            keys = ("difference", "low", "high", "verdict")
            record |= {f"{metric}_{key}": figures.get(key) for key in keys}
        return record | {"setting": row.setting, "failed": row.failed}

"""The results as a paper would print them: as CSV, Markdown and LaTeX."""

import re
from dataclasses import dataclass
from statistics import fmean

from fbod.evaluation.metrics import METRICS
from fbod.spreadsheets import write_csv
from fbod.storage import write_text
from search.results.intervals import over_seeds
from search.results.outcome import Outcome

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
    figures: dict[str, tuple[float, float | None]]  # by metric: the mean and half its interval

    def cells(self, label: str, plus_minus: str = "±") -> list[str]:
        figures = (
            f"{mean:.3f}" + ("" if half is None else f" {plus_minus} {half:.3f}")
            for mean, half in self.figures.values()
        )
        return [label, str(self.seeds), *figures]


@dataclass(frozen=True)
class ResultsTable:
    role: str  # the clips that its figures come from
    rows: list[Row]

    @classmethod
    def of(cls, outcome: Outcome) -> "ResultsTable":
        confirmed = [entry for entry in outcome.entries if entry.confirmed]
        role, rows = "test" if confirmed else "selection", []
        for entry in confirmed or outcome.entries:
            values = {name: entry.values(role, name) for name in METRICS}
            figures = {name: (fmean(seeds), over_seeds(seeds)) for name, seeds in values.items()}
            rows.append(Row(entry.label, len(entry.evidence), figures))
        return cls(role, rows)

    def markdown(self) -> str:
        rows = [
            row.cells(re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", row.label)) for row in self.rows
        ]
        lines = [HEADINGS, ["---"] + ["---:"] * (len(HEADINGS) - 1), *rows]
        return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)

    def latex(self) -> str:
        rows = [row.cells(row.label.translate(LATEX_ESCAPES), r"$\pm$") for row in self.rows]
        head, *body = (" & ".join(cells) + r" \\" for cells in (HEADINGS, *rows))
        begin = rf"\begin{{tabular}}{{l{'r' * (len(HEADINGS) - 1)}}}"
        return "\n".join(
            [begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
        )

    def write(self, outcome: Outcome) -> None:
        rows = [
            {"label": row.label, "clips": self.role, "seeds": row.seeds}
            | {
                name + suffix: value
                for name, figure in row.figures.items()
                for suffix, value in zip(("", "_interval"), figure, strict=True)
            }
            for row in self.rows
        ]
        write_csv(outcome.folder.path / "table.csv", list(rows[0]), rows)
        write_text(outcome.folder.path / "table.md", self.markdown())
        write_text(outcome.folder.path / "table.tex", self.latex())

"""The look that all plots share, and turning one into a file or an image inside the page."""

import base64
import io
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# In inches. One panel is a column of a paper, and a phone's width.
WIDTH, HEIGHT, LEGEND_LINE = 3.5, 2.5, 0.17
LEFT, RIGHT, BOTTOM, TOP = 0.55, 0.15, 0.42, 0.27
LONGEST_NAME, LETTERS = 30, 58  # the second fit across
MARKERS = "os^Dv<>PX*"  # which tell entries apart in grey print too
STYLE: dict = {
    "text.parse_math": False,  # a $ in a user's label is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "fbod-search",
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "font.size": 8,
    "lines.markersize": 3.5,
    "lines.linewidth": 1.2,
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

Look = dict[str, Any]


def colour(number: int) -> str:
    return matplotlib.colors.to_hex(
        matplotlib.color_sequences["tab20"][(2 * number + number // 10) % 20]
    )


def look(number: int) -> Look:
    """Of the file's entry `number`, in every plot."""
    return {"color": colour(number), "marker": MARKERS[number % len(MARKERS)]}


def shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"


@contextmanager
def styled() -> Iterator[None]:
    # Matplotlib warns of glyphs that its font lacks, but the browser draws the text.
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        yield


def saved(figure: Figure, kind: str) -> bytes:
    figure.savefig(file := io.BytesIO(), format=kind, metadata=UNDATED[kind])
    return file.getvalue()


def data_uri(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def panel(
    legend: Mapping[str, Look] | None = None, height: float = HEIGHT, left: float = LEFT
) -> tuple[Figure, Axes]:
    """Lay it out by hand, since automatic layout draws each figure twice."""
    names = list(map(shortened, legend or {}))
    widths = [len(name) + 7 for name in names]  # in letters, with the line before it
    columns = max(1, len(names) if sum(widths) <= LETTERS else LETTERS // max(widths))
    below = math.ceil(len(names) / columns) * LEGEND_LINE + 0.08 * bool(names)
    figure = Figure(figsize=(WIDTH, height + below))
    inches = left, BOTTOM + below, WIDTH - left - RIGHT, height - BOTTOM - TOP
    x, y, across, up = (
        part / whole for part, whole in zip(inches, [WIDTH, height + below] * 2, strict=True)
    )
    axes = figure.add_axes((x, y, across, up))
    axes.locator_params(nbins=4)
    if legend:
        lines = [Line2D([], [], **own) for own in legend.values()]
        figure.legend(
            lines,
            names,
            loc="lower center",
            ncols=columns,
            frameon=False,
            borderpad=0,
            columnspacing=1,
        )
    return figure, axes

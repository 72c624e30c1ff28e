"""The look that all plots share, and turning one into an image inside the page."""

import base64
import io
import math
import warnings
from collections.abc import Callable
from functools import wraps

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH, PANEL_HEIGHT = 10.0, 2.7  # inches
MARGINS = {"left": 0.65, "right": 0.15, "bottom": 0.5, "top": 0.3}
STYLE: dict = {
    "text.parse_math": False,  # a $ in a user's label is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "fbod-search",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def colour(number: int) -> str:
    """The colour of the file's entry `number`, in every plot."""
    return matplotlib.colors.to_hex(
        matplotlib.color_sequences["tab20"][(2 * number + number // 10) % 20]
    )


def chart[**Arguments](draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    """Make a function that draws a figure return it as a data URI."""

    @wraps(draw)
    def as_uri(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        svg = io.BytesIO()
        # Matplotlib warns of glyphs that its font lacks, but the browser draws the text.
        with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
            draw(*arguments, **options).savefig(svg, format="svg", metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"

    return as_uri


def panels(
    count: int, columns: int, height: float = PANEL_HEIGHT, left: float = MARGINS["left"]
) -> tuple[Figure, list[Axes]]:
    """Lay panels out by hand, since automatic layout draws each figure twice."""
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(WIDTH, height * rows))
    grid = figure.add_gridspec(
        rows,
        columns,
        left=left / WIDTH,
        right=1 - MARGINS["right"] / WIDTH,
        bottom=MARGINS["bottom"] / (height * rows),
        top=1 - MARGINS["top"] / (height * rows),
        wspace=0.08 * columns,
        hspace=0.42,
    )
    axes = [figure.add_subplot(grid[number]) for number in range(count)]
    for panel in axes:
        panel.locator_params(nbins=4)
    return figure, axes

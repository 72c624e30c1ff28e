"""`blur.html`: the blur experiment's histograms, curves, confusion matrices and table."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fbod.active.blur import Cut, Sample, precision_and_recall
from fbod.storage.atomic import write_text
from search.report.charts import chart, colour, panels
from search.report.templates import render

KINDS = ("sharp", "blurred")


def write_blur_page(
    path: Path, samples: dict[str, Sample], cuts: dict[str, Cut], measure: str, sigma: float
) -> None:
    page = render(
        "blur.html.jinja", samples=samples, cuts=cuts, measure=measure, sigma=sigma, plots=_plots
    )
    write_text(path, page)


@chart
def _plots(samples: dict[str, Sample], name: str, cut: Cut) -> Figure:
    figure, (*histograms, curves) = panels(3, 3, height=3.0)
    for number, (panel, (split, sample)) in enumerate(
        zip(histograms, samples.items(), strict=True)
    ):
        values = sample.values[name]
        bins = np.histogram_bin_edges(values, 40).tolist()
        for kind, label in enumerate(KINDS):
            own = values[sample.is_blurred == kind]
            panel.hist(own, bins, color=colour(kind), alpha=0.6, label=label)
        panel.axvline(cut.threshold, color="black", linewidth=0.8)
        panel.set(title=f"{split} frames", xlabel=name)
        panel.legend(frameon=False)
        _, precision, recall = precision_and_recall(values, sample.is_blurred, cut.side)
        chosen = cut.figures(values, sample.is_blurred)
        curves.plot(recall, precision, color=colour(2 + number), label=split)
        curves.plot(chosen["recall"], chosen["precision"], "o", color=colour(2 + number))
    curves.set(xlabel="recall", ylabel="precision", xlim=(0, 1.03), ylim=(0, 1.03))
    curves.legend(frameon=False)
    return figure

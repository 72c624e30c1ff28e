"""`blur.html`: the blur experiment's histograms, curves, confusion matrices and table."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fbod.active.blur import Cut, Sample, precision_and_recall
from fbod.storage.atomic import write_text
from search.report.charts import colour, data_uri, look, panel, saved, styled
from search.report.templates import render

KINDS = ("sharp", "blurred")


def write_blur_page(
    path: Path, samples: dict[str, Sample], cuts: dict[str, Cut], measure: str, sigma: float
) -> None:
    page = render(
        "blur.html.jinja", samples=samples, cuts=cuts, measure=measure, sigma=sigma, plots=_plots
    )
    write_text(path, page)


def _plots(samples: dict[str, Sample], name: str, cut: Cut) -> list[str]:
    with styled():
        figures = [_histogram(split, sample, name, cut) for split, sample in samples.items()]
        return [data_uri(saved(each, "svg")) for each in (*figures, _curves(samples, name, cut))]


def _histogram(split: str, sample: Sample, name: str, cut: Cut) -> Figure:
    figure, axes = panel({label: {"color": colour(kind)} for kind, label in enumerate(KINDS)})
    values = sample.values[name]
    bins = np.histogram_bin_edges(values, 40).tolist()
    for kind in range(len(KINDS)):
        axes.hist(values[sample.is_blurred == kind], bins, color=colour(kind), alpha=0.6)
    axes.axvline(cut.threshold, color="black", linewidth=0.8)
    axes.set(title=f"{split} frames", xlabel=name)
    return figure


def _curves(samples: dict[str, Sample], name: str, cut: Cut) -> Figure:
    looks = {split: look(number) for number, split in enumerate(samples, len(KINDS))}
    figure, axes = panel(looks)
    for split, sample in samples.items():
        _, precision, recall = precision_and_recall(
            sample.values[name], sample.is_blurred, cut.side
        )
        chosen = cut.figures(sample.values[name], sample.is_blurred)
        axes.plot(recall, precision, color=looks[split]["color"])
        axes.plot(chosen["recall"], chosen["precision"], **looks[split])
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.03), ylim=(0, 1.03))
    return figure

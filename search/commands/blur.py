"""`fbod-search blur`: the blur experiment, its page, and the fitted filter on a user's footage."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from fbod.active.blur import MEASURES, BlurFilter, Cut, Sample, sharpness, unscaled
from fbod.active.uncertainty import Uncertainty
from fbod.data.dataset import Dataset
from fbod.diagnostics import Diagnostics
from fbod.inference.windows import all_windows
from fbod.runtime.threads import prefetched
from fbod.storage.outputs import output
from fbod.storage.spreadsheets import csv_rows
from fbod.trained.model import TrainedModel
from search.commands.outputs import refuse_overwriting
from search.report.blur_page import write_blur_page


@dataclass(frozen=True)
class Request:
    sigma: float
    seed: int
    folder: Path
    apply_to: Path | None


def blur(
    model: TrainedModel, dataset: Dataset, request: Request, as_json: bool, console: Console
) -> list[str]:
    """Return what was wrong with any file that the filter could not be applied to."""
    filter_file, page, table_file = (
        request.folder / name for name in ("filter.json", "blur.html", "blurred.csv")
    )
    refuse_overwriting(filter_file, page, table_file if request.apply_to else None)
    diagnostics, uncertainty = Diagnostics(keep_going=True), Uncertainty(model)
    footage = model.footage(request.apply_to, diagnostics) if request.apply_to else []
    samples = {
        split: Sample.of(uncertainty, getattr(dataset, split), request.sigma, request.seed)
        for split in ("train", "test")
    }
    train = samples["train"]
    cuts = {name: Cut.fitted(train.values[name], train.is_blurred) for name in MEASURES}
    fitted = BlurFilter.best_of(cuts, train, model)
    results: dict[str, dict[str, Any]] = {
        name: {split: cut.figures(s.values[name], s.is_blurred) for split, s in samples.items()}
        | asdict(cut)
        for name, cut in cuts.items()
    }
    with output(filter_file) as draft:
        fitted.write(draft)
    with output(page) as draft:
        write_blur_page(draft, samples, cuts, uncertainty.measure, request.sigma)

    rejected = frames = 0
    if footage:
        windows = prefetched(all_windows(footage, unscaled, model.context, diagnostics))
        columns = ("path", "frame", *MEASURES, "blurred")
        with output(table_file) as draft, csv_rows(draft, columns) as write:
            for window, value in uncertainty.of(windows):
                values = value, sharpness(window.image)
                is_blurred = fitted.rejects(*values)
                write(
                    [
                        str(window.source.file_of(window.frame)),
                        window.frame,
                        *values,
                        int(is_blurred),
                    ]
                )
                rejected, frames = rejected + is_blurred, frames + 1

    if as_json:
        details = {"measure": uncertainty.measure, "sigma": request.sigma, "filter": fitted.measure}
        print(json.dumps(results["uncertainty"] | details | {"laplacian": results["laplacian"]}))
        return diagnostics.faults
    table = Table("measure", "frames", "accuracy", "precision", "recall", "f1", box=box.SIMPLE_HEAD)
    for name, result in results.items():
        for split in samples:
            table.add_row(name, split, *(f"{value:.3f}" for value in result[split].values()))
    console.print(table, soft_wrap=False)
    cut = cuts["uncertainty"]
    console.print(f"Uncertainty is {uncertainty.measure}. Blur makes it {cut.side}er.")
    console.print(f"Plots   {page}")
    console.print(f"Filter  {filter_file}, by {fitted.measure}, for select --sharp")
    if footage:
        console.print(f"Marked  {rejected:,} of {frames:,} frames in {table_file}")
    return diagnostics.faults

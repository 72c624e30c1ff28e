"""`fbod-search select`: the frames of a pool that are most worth labelling."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from rich.console import Console

from fbod.active import selection
from fbod.active.blur import BlurFilter
from fbod.diagnostics import Diagnostics
from fbod.inference.windows import windows_of
from fbod.inference.writers import frames_to_label
from fbod.labels.labelled_frames import LabelledFrames
from fbod.labels.reading import labelled_frames
from fbod.media.footage import is_still
from fbod.storage.outputs import output
from fbod.storage.spreadsheets import csv_rows
from fbod.trained.model import TrainedModel
from search.commands.outputs import refuse_overwriting, require_empty
from strategies.errors import InputError


@dataclass(frozen=True)
class Request:
    pool: Path
    count: int
    table: Path
    frames: Path | None
    labelled: list[Path]
    include_labelled: bool
    sharp: Path | None
    step: int


def select(model: TrainedModel, request: Request, console: Console) -> list[str]:
    """Return what was wrong with any file that could not be read to its end."""
    diagnostics = Diagnostics(keep_going=True)
    pool = model.footage(request.pool, diagnostics)
    refuse_overwriting(request.table)
    require_empty(request.frames)
    blur = BlurFilter.read(request.sharp, model) if request.sharp else None
    labelled = LabelledFrames() if request.include_labelled else _labelled(model, request)
    with console.status("Scoring the pool"):
        chosen = selection.select(
            model, pool, request.count, labelled, diagnostics, blur, request.step
        )
    faults = diagnostics.faults
    if not chosen.choices:
        causes = faults[:1] + diagnostics.notes
        if chosen.scored:
            causes.append("The rest are near-duplicates of those.")
        if labelled.spans and not faults:
            causes.append("--include-labelled ranks those too.")
        raise InputError(f"{request.pool}: no frame is left to choose. {' '.join(causes)}")

    with output(request.table) as draft, csv_rows(draft, ("path", "frame", "uncertainty")) as write:
        for footage, frame, uncertainty in chosen.choices:
            write([str(footage.file_of(frame)), frame, uncertainty])
    if request.frames:
        _write_frames(model, chosen.choices, request.frames, request.pool)
    console.print(
        f"Chose {len(chosen.choices)} of {chosen.scored:,} frames by {chosen.measure}: "
        f"{request.table}"
    )
    for note in diagnostics.notes:
        console.print(note)
    if not all(map(is_still, pool)):
        console.print(f"Within a clip they are at least {chosen.gap:g} s apart.")
    if len(chosen.choices) < min(request.count, chosen.scored):
        console.print("Any more would be near-duplicates.")
    if chosen.tied:
        console.print("The model finds all frames equally uncertain, so this order means nothing.")
    return faults


def _labelled(model: TrainedModel, request: Request) -> LabelledFrames:
    """What the model's own data set labels, any labels in the pool, and those that were named."""
    labelled = model.labelled | labelled_frames(
        request.pool.resolve(), Diagnostics(keep_going=True)
    )
    for path in request.labelled:
        if not (named := labelled_frames(path.resolve(), Diagnostics())).spans:
            raise InputError(f"{path}: found no labels there.")
        labelled |= named
    return labelled


def _write_frames(
    model: TrainedModel, choices: list[selection.Choice], folder: Path, pool: Path
) -> None:
    in_order = sorted(choices, key=lambda choice: (choice.footage.files[0], choice.frame))
    windows = (
        window
        for footage, own in groupby(in_order, key=lambda choice: choice.footage)
        for window in windows_of(footage, model.size, model.context, [c.frame for c in own])
    )
    with frames_to_label(folder, model.names, pool) as take:
        for found in model.pipeline(tiled=False, thorough=True).at(windows):
            take(found)

"""`fbod-search select`: the frames of a pool that are most worth labelling."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from rich.console import Console

from fbod.active import selection
from fbod.active.blur import BlurFilter
from fbod.data.labelled_frames import LabelledFrames
from fbod.data.labels import labelled_frames
from fbod.data.readers.annotation import Findings
from fbod.errors import InputError
from fbod.inference.stream import moments_of
from fbod.inference.writers import frames_to_label
from fbod.outputs import output
from fbod.spreadsheets import csv_rows
from fbod.trained import TrainedModel
from search.commands.outputs import refuse_overwriting, require_empty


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
    findings = Findings(audit=True)
    pool = model.footage(request.pool, findings)
    refuse_overwriting(request.table)
    require_empty(request.frames)
    blur = BlurFilter.read(request.sharp, model) if request.sharp else None
    labelled = LabelledFrames() if request.include_labelled else _labelled(model, request)
    with console.status("Scoring the pool"):
        chosen = selection.select(
            model, pool, request.count, labelled, findings, blur, request.step
        )
    faults = findings.faults
    if not chosen.choices:
        way_out = " --include-labelled ranks those too." * bool(labelled.spans and not faults)
        crowded = ["The rest are near-duplicates of those."] * bool(chosen.scored)
        causes = " ".join(faults[:1] + findings.notes + crowded)
        raise InputError(f"{request.pool}: no frame is left to choose. {causes}{way_out}")

    with output(request.table) as draft, csv_rows(draft, ("path", "frame", "uncertainty")) as write:
        for footage, frame, uncertainty in chosen.choices:
            write([str(footage.file_of(frame)), frame, uncertainty])
    if request.frames:
        _write_frames(model, chosen.choices, request.frames, request.pool)
    console.print(
        f"Chose {len(chosen.choices)} of {chosen.scored:,} frames by {chosen.measure}: "
        f"{request.table}"
    )
    remarks = {
        f"Within a clip they are at least {chosen.gap:g} s apart.": any(len(f) > 1 for f in pool),
        "Any more would be near-duplicates.": len(chosen.choices)
        < min(request.count, chosen.scored),
        "The model finds all frames equally uncertain, so this order means nothing.": chosen.tied,
    }
    for note in findings.notes + [remark for remark, holds in remarks.items() if holds]:
        console.print(note)
    return faults


def _labelled(model: TrainedModel, request: Request) -> LabelledFrames:
    """What the model's own data set labels, any labels in the pool, and those that were named."""
    labelled = model.labelled | labelled_frames(request.pool.resolve(), Findings(audit=True))
    for path in request.labelled:
        if not (named := labelled_frames(path.resolve(), Findings())).spans:
            raise InputError(f"{path}: found no labels there.")
        labelled |= named
    return labelled


def _write_frames(
    model: TrainedModel, choices: list[selection.Choice], folder: Path, pool: Path
) -> None:
    in_order = sorted(choices, key=lambda choice: (choice.footage.files[0], choice.frame))
    moments = (
        moment
        for footage, own in groupby(in_order, key=lambda choice: choice.footage)
        for moment in moments_of(footage, model.size, model.sight, [c.frame for c in own])
    )
    with frames_to_label(folder, model.names, pool) as take:
        for found in model.detecting().at(moments):
            take(found)

"""`fbod-search detect`: run a model over footage, and write what it finds as it goes."""

import os
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from rich.console import Console

from fbod.diagnostics import Diagnostics
from fbod.inference import writers
from fbod.inference.pipeline import DetectionPipeline
from fbod.media.sources import is_live
from fbod.storage.outputs import growing_output, output
from fbod.trained.model import TrainedModel
from search.commands.outputs import refuse_overwriting, require_empty
from strategies.errors import InputError

HELD_SECONDS, HELD_LIVE_SECONDS = 60.0, 1.0  # that a row waits for its track's name and verdict


@dataclass(frozen=True)
class Outputs:
    table: Path
    video: Path | None
    coco: Path | None
    events: Path | None

    @property
    def results(self) -> Path | None:
        return self.coco and self.coco.with_suffix(".results.json")


def detect(
    model: TrainedModel,
    targets: list[str],
    outputs: Outputs,
    pipeline: DetectionPipeline,
    console: Console,
) -> list[str]:
    """Return what was wrong with any file that could not be read to its end."""
    diagnostics, started = Diagnostics(keep_going=True), time.perf_counter()
    live = any(map(is_live, targets))
    if live and (files := [target for target in targets if not is_live(target)]):
        raise InputError(f"{files[0]}: is no live stream. Give either files or streams.")
    if live and targets[1:] and outputs.video:
        raise InputError(f"{outputs.video}: can show only one live stream.")
    sources = [source for target in targets for source in model.sources(target, diagnostics)]
    refuse_overwriting(outputs.table, outputs.video, outputs.coco, outputs.results)
    require_empty(outputs.events)
    frames = boxes = 0
    with ExitStack() as stack, console.status("Detecting") as status:
        stream = stack.enter_context(closing(pipeline.in_sources(sources, diagnostics)))
        if (first := next(stream, None)) is None:
            raise InputError(
                next(iter(diagnostics.faults), "The stream ended before its first frame.")
            )
        table = stack.enter_context((growing_output if live else output)(outputs.table))
        blocks = [writers.table(table, live)]
        if outputs.coco and outputs.results:
            coco = stack.enter_context(output(outputs.coco))
            blocks.append(writers.coco(coco, model.names, _shared_folder(targets)))
            results = stack.enter_context(output(outputs.results))
            blocks.append(writers.coco_results(results, model.names))
        if outputs.events:
            blocks.append(writers.events(outputs.events, live))
        held = HELD_LIVE_SECONDS if live else HELD_SECONDS
        blocks = [writers.settling(list(map(stack.enter_context, blocks)), held)]
        if outputs.video:
            blocks.append(writers.annotated_video(outputs.video))
        takers = list(map(stack.enter_context, blocks))
        try:
            for found in chain([first], stream):
                for take in takers:
                    take(found)
                frames, boxes = frames + 1, boxes + len(found.boxes)
                if frames % 25 == 0:
                    status.update(f"Detecting: {frames:,} frames")
        except KeyboardInterrupt:
            if not live:  # for a stream, this is how it ends
                raise
    for note in diagnostics.notes:
        console.print(note)
    console.print(
        f"{boxes:,} detections above {pipeline.confidence:.3f} in {frames:,} frames, at "
        f"{frames / (time.perf_counter() - started):.0f} frames a second: {outputs.table}"
    )
    return diagnostics.faults


def _shared_folder(targets: list[str]) -> Path | None:
    """Images are named from there, so that namesakes in two folders stay apart."""
    with suppress(ValueError):  # some paths are whole and some are not
        return Path(os.path.commonpath(targets))
    return None

"""A detector from no labels: two peers learn painted objects, and then each other's tracks."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from annotated_types import Interval

from fbod.batching.frameset import FrameSet
from fbod.data.sizing import default_size
from fbod.diagnostics import Diagnostics
from fbod.evaluation.evaluate import evaluate
from fbod.labels.clip import BOX, Clip
from fbod.labels.labelled_frames import LabelledFrames
from fbod.media.footage import is_still
from fbod.media.letterbox import Letterbox, Side
from fbod.media.sources import footage_at
from fbod.models import ModelSpec
from fbod.runtime.device import best_device
from fbod.runtime.seeds import Seed
from fbod.trained.model import TrainedModel
from fbod.training.pipeline import Pipeline, PriorPlan
from fbod.training.relabelling import frames_with
from fbod.training.train import PriorsInMemory, run_stage
from fbod.training.trainer import Trainer
from strategies import make_strategy
from strategies.checks import checked
from strategies.errors import InputError

STEPS, EPOCHS = 3000, 4  # in all, and in each of the two stages
LEAST_SECONDS = 2
THRESHOLD_FRAMES = 200
GOOD_SIDE = 20  # input pixels
BoxSide = Annotated[float, Interval(ge=2, le=1000)]


def bootstrap(
    videos: Path | str,
    box: float,
    *,
    size: tuple[int, int] | None = None,
    steps: int | None = None,
    seed: int = 0,
    report: Callable[[str], object] = lambda doing: None,
) -> TrainedModel:
    """Train on a video or a folder of them. `box` is the side to draw, in source pixels."""
    box, seed = checked(BoxSide, box, "box"), checked(Seed, seed, "seed")
    clips = _unlabelled_clips(Path(videos))
    size = checked(tuple[Side, Side] | None, size, "size") or _size_for(clips, box)
    scales = [Letterbox(clip.footage.size, size).scale for clip in clips]
    model, side = ModelSpec("fbod-nano"), box * float(np.median(scales))
    usual = model.meta_model().recipe.fitting(side)
    recipe = replace(usual, steps=steps or STEPS, prior_epochs=EPOCHS, epochs=EPOCHS)
    frames = FrameSet(clips, size)
    trainer = Trainer(frames, model, recipe, best_device(), painted_side=side)
    pipeline = Pipeline(trainer, PriorsInMemory())

    report("Learning painted objects")
    plan = PriorPlan.of(model, recipe, seed=seed, peers=2, boxes="painted", graded=True)
    for spec in plan.in_order:
        pipeline.finish_prior(spec, run_stage(trainer, pipeline.start_prior(spec), recipe))
    report("Learning from the tracks found")
    stage = pipeline.start_pacing(plan, make_strategy("cpl-repair"), recipe.epochs, seed)
    stage = run_stage(trainer, trainer.painted(stage), recipe)

    report("Choosing a threshold")
    studied = LabelledFrames.of((clip.footage, clip.unlabelled) for clip in clips)
    peers = [peer.weights() for peer in stage.peers.values()]
    trained = TrainedModel(model, size, peers, scale=min(scales), studied=studied)
    if not len(found := stage.relabelled[0][~stage.relabelled[0].ignored]):
        logging.getLogger("fbod").warning(
            "No object was followed in %s, so the detector knows only painted ones.", videos
        )
        return trained
    (matches,) = evaluate([stage.peers[0]], frames_with([found], frames)[0], THRESHOLD_FRAMES)
    return replace(trained, threshold=matches.best_cut())


def _unlabelled_clips(path: Path) -> list[Clip]:
    diagnostics = Diagnostics()
    footage = [each for each in footage_at(path, False, diagnostics) if not is_still(each)]
    if sum(len(each) / each.rate for each in footage) < LEAST_SECONDS:
        raise InputError(
            f"{path}: following objects takes at least {LEAST_SECONDS} seconds of video."
        )
    for note in diagnostics.notes:
        logging.getLogger("fbod").warning(note)
    none = np.empty(0, np.int32), np.empty(0, BOX)
    return [Clip(str(each.path), each, *none, np.array(each.numbers, np.int32)) for each in footage]


def _size_for(clips: list[Clip], box: float) -> tuple[int, int]:
    """Shrink the frames until a box has the side that the network is best at."""
    longest = max(max(clip.footage.size) for clip in clips)
    return default_size(clips, min(longest, round(longest * GOOD_SIDE / box)))

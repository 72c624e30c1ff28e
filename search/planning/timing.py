"""Measuring, on a little of the real data, what the parts of a trial take on this machine."""

import ctypes
import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from timeit import repeat, timeit

import numpy as np
import torch

from fbod.batching.frameset import FrameSet
from fbod.evaluation.evaluate import evaluate
from fbod.training.scoring import score_boxes
from fbod.training.trainer import Prior
from search.config.plugins import describe_fault
from search.config.setting import Setting
from search.planning.cost import Timing
from search.worker.stalls import ended_if_stalled, stall_in
from search.worker.state import SearchContext, WorkerState
from strategies.errors import InputError

MEASURED_SECONDS = 0.4
PR_SET_PDEATHSIG = 1


def measure_apart(
    context: SearchContext, settings: list[tuple[str, Setting]], rivals: int
) -> tuple[float, list[Timing]]:
    """Measure in new processes, as workers are. Return when one was ready, and its timings."""
    pool = ProcessPoolExecutor(
        rivals, multiprocessing.get_context("spawn"), _die_with, (os.getpid(),)
    )
    with tempfile.TemporaryDirectory() as scratch, pool:
        stacks = [Path(scratch, str(rival)) for rival in range(rivals)]
        try:
            return next(pool.map(partial(_measure_all, context, settings), stacks))
        except Exception as error:  # a plug-in may raise anything, or end its process
            stall = next(filter(None, map(stall_in, stacks)), None)
            cause = stall[0] if stall else describe_fault(error)
            raise InputError(f"--dry-run: a trial could not be timed. {cause}") from error
        finally:
            for process in multiprocessing.active_children():  # the pool would wait for them
                process.kill()


def _measure_all(
    context: SearchContext, settings: list[tuple[str, Setting]], stack_file: Path
) -> tuple[float, list[Timing]]:
    state, timings = WorkerState(context), []
    ready = time.time()
    for home, setting in settings:
        state.turn_to(home)
        with ended_if_stalled(context.stall_seconds, setting.recipe, stack_file):
            timings.append(_measure(state, setting))
    return ready, timings


def _die_with(parent: int) -> None:
    """The kernel does it, since a hung plug-in would let no thread of ours run."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _measure(state: WorkerState, setting: Setting) -> Timing:
    frames, selection, recipe = state.frames("train"), state.frames("selection"), setting.recipe
    started = time.perf_counter()
    strategy, recipe = replace(setting.make_strategy(), relabel=None), replace(recipe, steps=None)
    whole = state.trainer(setting.model, recipe, strategy.classifiers)
    peers = whole.peers(strategy.exchange.peers)
    weights, sampled = peers[0].weights(), min(8, len(selection))
    windows = max(recipe.batch_size, int(np.flatnonzero(frames.box_counts)[0]) + 1)

    def head(count: int) -> FrameSet:
        return frames.part(np.arange(count))

    def train(count: int) -> None:
        part = whole.on(head(count))
        scores = torch.full((2, len(part.frames.boxes)), 0.5)
        stage = part.paced_stage(
            1, 0, strategy, [Prior(weights, scores)] * len(peers), part.frames.grades
        )
        next(part.run(stage, recipe))

    def search(count: int) -> None:
        evaluate(peers, selection.part(np.arange(count)))

    for _ in range(3):
        train(windows)
        score_boxes(peers, head(windows), recipe.crop)
        search(sampled)
    warm_up = time.perf_counter() - started

    def per_window(action: Callable[[int], object], least: int, most: int) -> float:
        """Double the work until it takes long enough to time."""
        count = min(least, most)
        while timeit(partial(action, count), number=1) < MEASURED_SECONDS and count < most:
            count = min(2 * count, most)
        # Again, now that these frames are mapped in, as they will be in all but the first epoch.
        return min(repeat(partial(action, count), number=1, repeat=2)) / count / len(peers)

    def score(count: int) -> None:
        score_boxes(peers, head(count), recipe.crop)

    return Timing(
        training=per_window(train, windows, len(frames)) * len(frames),
        scoring=per_window(score, windows, len(frames)) * len(frames),
        frame=per_window(search, sampled, len(selection)),
        warm_up=warm_up,
        model_bytes=sum(tensor.nbytes for tensor in weights.values()),
    )

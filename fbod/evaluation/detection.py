"""Running detectors over windows, down to detections in source pixels."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import batched, islice

import numpy as np
import torch
from torch import Tensor

from fbod.batching.frameset import FrameSet
from fbod.evaluation.naming import named_along_tracks, naming_windows, votes_on
from fbod.inference.nms import to_detections
from fbod.inference.runner import Runner, collect, in_full_batches
from fbod.inference.windows import FrameWindow, stacked, windows_of
from fbod.labels.clip import Clip
from fbod.runtime.threads import parallel_map, prefetched

BATCHES_PER_COLLECTION = {"cuda": 32, "cpu": 1}

WindowBatch = tuple[np.ndarray, int, Callable[[], Tensor]]  # numbers, how many are new, and pixels


def detect(peers: Sequence[Runner], frames: FrameSet, windows: np.ndarray) -> list[np.ndarray]:
    """Return each peer's DETECTION records in the rising `windows`."""
    first, *_ = peers = [peer.evaluating() for peer in peers]
    due = naming_windows(frames, windows) if first.namer else set()

    def in_group(group: list[WindowBatch]) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        results, found = [], []
        for _, _, gather in group:
            batch = gather()
            results.append((batch if due else None, [peer.candidates(batch) for peer in peers]))
        for (part, new, _), (shown, result) in zip(group, results, strict=True):
            by_peer = (
                to_detections(own[:new], part[:new], first.detector.nms_iou, first.least_score)
                for own in collect(peers, result)
            )
            found.append([(own, votes_on(own, first, part[:new], shown, due)) for own in by_peer])
        return found

    def joined(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        records, votes = map(np.concatenate, zip(*parts, strict=True))
        order = records["window"].argsort(kind="stable")
        records = _in_source_pixels(records[order], frames)
        return named_along_tracks(records, votes[order], frames) if due else records

    with closing(_batches(frames, windows, first)) as parts:
        groups = iter(lambda: list(islice(parts, BATCHES_PER_COLLECTION[first.device.type])), [])
        by_peer = zip(*parallel_map(in_group, groups, first.device), strict=True)
    return list(map(joined, by_peer))


def _batches(frames: FrameSet, windows: np.ndarray, runner: Runner) -> Generator[WindowBatch]:
    """Gather the windows from the cache if they are worth keeping, else from the footage."""
    context, device = runner.detector.context, runner.device
    numbers, size = (
        frames.window_numbers[windows],
        min(len(windows), runner.batch_size(frames.size)),
    )
    if kept := frames.stores.for_evaluating(numbers):
        store, spots = kept
        for part, new in in_full_batches(np.arange(len(windows)), size):
            rows = store.rows(spots[part], context)
            yield (
                windows[part],
                new,
                partial(store.pixels.cut, rows, np.zeros(2, int), frames.size, device),
            )
        return

    def decode(clips: list[tuple[Clip, np.ndarray]]) -> Iterator[tuple[int, FrameWindow]]:
        for clip, own in clips:
            wanted = clip.frames.tolist()
            yield from zip(own, windows_of(clip.footage, frames.size, context, wanted), strict=True)

    clips = frames.stores.clips_with(numbers)
    shares = np.split(windows, np.cumsum([len(clip.frames) for clip in clips]))
    paired = [(clip, own) for clip, own in zip(clips, shares, strict=False) if len(own)]
    decoders = torch.get_num_threads() if device.type == "cuda" else 1  # a GPU outruns one
    with closing(prefetched(*(decode(paired[n::decoders]) for n in range(decoders)))) as decoded:
        for batch in batched(decoded, size):
            own, shown = zip(*batch, *batch[-1:] * (size - len(batch)), strict=True)
            yield np.array(own), len(batch), partial(stacked, shown, device)


def _in_source_pixels(records: np.ndarray, frames: FrameSet) -> np.ndarray:
    records["corners"] = frames.in_source_pixels(records["corners"], records["window"])
    return records

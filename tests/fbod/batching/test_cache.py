"""Patches against whole frames, streaming against the cache, and the cache's bound."""

import gc
import os
from dataclasses import replace

import numpy as np
import pytest
import torch

from fbod import load_model, read_dataset, train
from fbod.batching import stores
from fbod.batching.batches import batches
from fbod.batching.frameset import FrameSet
from fbod.batching.views import crops_around, random_crops
from fbod.evaluation.detection import detect
from fbod.media.context import TemporalContext
from fbod.storage.cache import cache_files
from fbod.synthetic.dataset import Synthetic
from tests.conftest import TINY, shown

CPU, SIZE = torch.device("cpu"), (640, 384)


@pytest.fixture(scope="module")
def wide():
    return read_dataset(Synthetic(3, 1, 1, frames=24, size=(600, 384), pan=3).folder())


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(stores, "SMALL_BYTES", 0)


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("FBOD_SEARCH_CACHE", str(tmp_path))
    return lambda: {path for path in cache_files() if path.suffix == ".rgb"}


@pytest.mark.parametrize(
    "context", [TemporalContext(2, True), TemporalContext(2, False), TemporalContext(0, True)]
)
@pytest.mark.parametrize("crop", [32, 48])
def test_crops_from_patches_are_those_of_the_whole_frames(wide, as_if_large, context, crop):
    frames, rng = FrameSet(wide.train, SIZE), np.random.default_rng(crop)
    store, whole = frames.store(crop), shown(frames, None, context)
    assert store.pixels.bytes < frames.stores.whole.pixels.bytes / 2
    around = crops_around(frames, np.arange(len(frames.boxes)), crop, context)
    drawn = random_crops(frames, rng.integers(len(frames), size=200), crop, context, rng)
    for views, windows in ((around, frames.box_windows[:, None]), (drawn, [slice(None)] * 200)):
        ((batch, slots),) = batches(frames, views, len(views), CPU)
        for cut, ((x, y),), ids, own in zip(
            batch.windows, views.origins, slots.box_ids, windows, strict=True
        ):
            own = frames.box_windows[ids[ids >= 0].numpy()][:1] if (ids >= 0).any() else own
            assert (whole[..., y : y + crop, x : x + crop][own] == cut).flatten(1).all(1).any()
    assert (
        (around.centred_boxes() & (around.box_ids == np.arange(len(around))[:, None])).any(1).all()
    )
    assert 0.4 < drawn.centred_boxes().any(1).mean() < 0.85


def test_streaming_finds_what_the_cache_does(tiny_dataset, tiny_model, monkeypatch, own_cache):
    runner, windows = load_model(tiny_model).runner(), np.arange(1, 32, 2)
    monkeypatch.setattr(stores, "SMALL_BYTES", 0)
    (streamed,) = detect([runner], FrameSet(tiny_dataset.test, TINY["size"]), windows)
    assert not own_cache()
    monkeypatch.setattr(stores, "DECODED_PER_SHOWN", 0)
    (sampled,) = detect([runner], FrameSet(tiny_dataset.test, TINY["size"]), windows)
    monkeypatch.setattr(stores, "SMALL_BYTES", 2**30)
    (cached,) = detect([runner], FrameSet(tiny_dataset.test, TINY["size"]), windows)
    assert len(cached) and streamed.tobytes() == sampled.tobytes() == cached.tobytes()


def test_a_new_clip_or_label_costs_only_its_own_file(wide, as_if_large, own_cache):
    first, second, third = wide.train
    FrameSet([first, second], SIZE).store(32)
    before = {(path, path.stat().st_ino) for path in own_cache()}
    FrameSet([third, first, second], SIZE).store(32)
    assert len(own_cache()) == 3
    FrameSet([third, first, replace(second, boxes=second.boxes[9:])], SIZE).store(32)
    assert len(own_cache()) == 4
    assert before < {(path, path.stat().st_ino) for path in own_cache()}


def test_what_was_least_lately_used_makes_room(tiny_dataset, own_cache, monkeypatch):
    def use(number):
        gc.collect()  # frames that are still open are spared
        return FrameSet([tiny_dataset.train[number]], SIZE).stores.whole.pixels.paths[0]

    old, newer = use(0), use(1)
    for path in (old, newer):
        os.utime(path, (1, 1))
    monkeypatch.setenv("FBOD_SEARCH_CACHE_GB", f"{2.5 * old.stat().st_size / 1e9:f}")
    assert {use(0), use(2)} == own_cache()
    assert use(1) == newer and len(own_cache()) == 2


def test_training_on_patches_is_the_same_from_a_cold_cache(wide, as_if_large, own_cache):
    def identity():
        return train(wide, size=SIZE, crop=32, epochs=2, batch_size=8).identity()

    first = identity()
    assert sum(path.stat().st_size for path in own_cache()) < 24 * 3 * 3 * 640 * 384 / 4
    assert identity() == first
    for path in own_cache():
        path.write_bytes(b"damaged")
    assert identity() == first

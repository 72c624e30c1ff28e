"""From cached frames to batches: boxes must stay on their pixels through every change."""

import colorsys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from fbod import Recipe
from fbod.batching.augmentation import make_augmentation, scale_hsv
from fbod.batching.batches import batches
from fbod.batching.frameset import FrameSet
from fbod.batching.views import crops_around, random_crops, whole_frames
from fbod.data.sizing import default_size
from fbod.labels.clip import BOX, Clip
from fbod.media.context import TemporalContext
from fbod.media.footage import Images
from fbod.media.letterbox import Letterbox
from fbod.training.loader import BatchLoader

CPU = torch.device("cpu")
BLACK_EDGES, REPEATED_EDGES = TemporalContext(2, False), TemporalContext(2, True)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Red squares on black; each frame's blue is its number. Bars appear above and below."""
    folder, rng, labels = tmp_path_factory.mktemp("squares"), np.random.default_rng(0), {}
    for frame in range(24):
        image = np.zeros((150, 256, 3), np.uint8)
        image[..., 0] = frame + 1
        corners = [(x + rng.integers(40) * 2, rng.integers(60) * 2) for x in (0, 128)[: frame % 3]]
        labels[frame] = [
            (frame, (x, y, x + 28, y + 20), 0, "bird", False, False, 0) for x, y in corners
        ]
        for x, y in corners:
            image[y : y + 20, x : x + 28] = (0, 0, 255)
        cv2.imwrite(str(folder / f"{frame}.png"), image)
    footage = Images.open({frame: folder / f"{frame}.png" for frame in labels})
    boxes = np.array([box for own in labels.values() for box in own], BOX)
    return Clip("squares", footage, np.array(list(labels)), boxes)


@pytest.fixture(scope="module")
def squares(clip):
    return FrameSet([clip], (128, 96))


def windows_of(frames, views):
    return next(batches(frames, views, len(views), CPU))[0].windows


def assert_boxes_cover_the_red(frames, batch):
    x, y = torch.arange(frames.shape[-1]) + 0.5, torch.arange(frames.shape[-2])[:, None] + 0.5

    def covered(boxes, margin):
        x1, y1, x2, y2 = boxes[..., None, None].unbind(1)
        return ((x > x1 - margin) & (x < x2 + margin) & (y > y1 - margin) & (y < y2 + margin)).any(
            0
        )

    for (red, green, _), boxes, valid in zip(
        frames[:, 2].float(), batch.boxes, batch.valid, strict=True
    ):
        is_red = (red > 60) & (green < 0.85 * red)
        margin = 0.08 * (boxes[:, 2] - boxes[:, 0]).max().clamp(min=13)
        assert is_red[covered(boxes[valid], -margin)].all()
        assert not is_red[~covered(boxes[valid], margin)].any()


def test_the_papers_letterbox():
    fit = Letterbox((1280, 720), (672, 384))
    assert (fit.inner, fit.offset) == ((672, 378), (0, 3))
    planes = fit.planes(np.full((720, 1280, 3), (10, 20, 30), np.uint8))
    assert (planes[:, 3:381] == np.reshape([30, 20, 10], (3, 1, 1))).all()
    assert (planes[:, :3] == 128).all()
    assert (planes[:, 381:] == 128).all()


@pytest.mark.parametrize("seed", range(10))
def test_boxes_survive_the_letterbox(seed):
    rng = np.random.default_rng(seed)
    fit = Letterbox(
        tuple(rng.integers(20, 4000, 2).tolist()), tuple((rng.integers(1, 20, 2) * 32).tolist())
    )
    boxes = rng.random((5, 4)) * np.tile(fit.source, 2)
    assert fit.to_source(fit.to_input(boxes)) == pytest.approx(boxes, abs=0.01)
    assert fit.planes(np.zeros((*fit.source[::-1], 3), np.uint8)).size == 3 * np.prod(fit.target)


@pytest.mark.parametrize(
    ("source", "size"),
    {(1280, 720): (672, 384), (640, 512): (640, 512), (100, 60): (128, 64)}.items(),
)
def test_default_size(clip, source, size):
    assert default_size([replace(clip, footage=replace(clip.footage, size=source))]) == size


@pytest.mark.parametrize(("repeat", "first"), [(False, [0, 0, 1, 2, 3]), (True, [1, 1, 1, 2, 3])])
def test_windows_hold_neighbours_in_order(squares, repeat, first):
    windows = windows_of(
        squares, whole_frames(squares, np.array([0, 9]), TemporalContext(2, repeat))
    )
    assert windows[:, :, 2, 84, 127].tolist() == [first, [8, 9, 10, 11, 12]]


def test_a_frame_step_keeps_the_true_neighbours(clip, squares):
    thinned = FrameSet([clip.every(8)], squares.size)
    assert thinned.window_frames.tolist() == [4, 12, 20]
    got = windows_of(thinned, whole_frames(thinned, np.arange(3), BLACK_EDGES))
    assert torch.equal(
        got, windows_of(squares, whole_frames(squares, np.array([4, 12, 20]), BLACK_EDGES))
    )


@pytest.mark.parametrize("augmentation", ["flip", "light", "rich", "upright", "scaled", "paper"])
@pytest.mark.parametrize("crop", [None, 64, 256])
@pytest.mark.parametrize("seed", range(3))
def test_boxes_follow_their_pixels_through_augmentation(squares, augmentation, crop, seed):
    loader = BatchLoader(
        squares, Recipe(batch_size=8, augmentation=augmentation, crop=crop), REPEATED_EDGES, CPU
    )
    seen = []
    for batch, slots in loader.epoch(seed):
        if augmentation in ("rich", "upright", "scaled"):
            batch.effects[:, 1] = 0  # overlaid scenery changes the colours, and is tested below
        planes = loader.augmentation(
            batch.windows, batch.effects, lambda w: w.flatten(1, 2).float()
        )
        if augmentation == "scaled":  # a view that shrinks repeats its edge, with any red there
            for view, boxes, (scale, *shifts) in zip(
                planes, batch.boxes, batch.effects[:, 2:].tolist(), strict=True
            ):
                for axis, shift in enumerate(shifts):
                    lines = view.transpose(0, 2 - axis)
                    places, end = torch.arange(len(lines)) + 0.5, shift + scale * len(lines)
                    lines[(places < shift) | (places > end)] = 0
                    boxes[:, axis::2].clamp_(shift, end)
        assert_boxes_cover_the_red(planes.view(batch.windows.shape), batch)
        assert (batch.boxes[..., 2:] - batch.boxes[..., :2])[
            batch.valid
        ].max() <= batch.longest_side
        seen += slots.box_ids[batch.valid].tolist()
    assert len(set(seen)) == len(seen)
    assert crop == 64 or sorted(seen) == list(range(len(squares.boxes)))


def test_only_views_without_a_box_lend_their_scenery(tiny_frames):
    loader = BatchLoader(
        tiny_frames, Recipe(batch_size=64, augmentation="rich", crop=32), REPEATED_EDGES, CPU
    )
    ((batch, _),) = loader.epoch(0)
    windows = torch.rand(batch.windows.shape)
    mixed = loader.augmentation(windows, batch.effects, lambda w: w.flatten(1, 2).clone())
    plain = windows.flatten(1, 2) * batch.effects[:, :1, None, None]
    lent = (mixed != plain).flatten(1).any(1).roll(-1)
    assert lent.any()
    assert not (lent & batch.valid.any(1)).any()


@pytest.mark.parametrize("augmentation", ["rich", "upright"])
def test_upright_never_stands_a_wide_bird_on_end(tiny_frames, augmentation):
    views = random_crops(tiny_frames, np.arange(64), 32, REPEATED_EDGES, np.random.default_rng(0))
    drawn = make_augmentation(augmentation, (32, 32), False).draw(views, np.random.default_rng(0))
    widths, heights = np.moveaxis(views.boxes[..., 2:] - views.boxes[..., :2], -1, 0)
    wide = ((widths > 1.3 * heights) & (views.box_ids >= 0)).any(1)
    assert drawn.swaps[wide].any() == (augmentation == "rich")
    assert drawn.swaps[~wide].any()


def test_a_pan_moves_each_frame_but_the_middle_one(squares):
    views = whole_frames(squares, np.array([9]), REPEATED_EDGES)
    whole = windows_of(squares, views)[0]
    crop = views.cropped(64, np.array([[6, 20]]))
    drift = np.arange(-2, 3)[None, :, None] * [4, -1]
    panned = windows_of(squares, replace(crop, origins=crop.origins + drift))[0]
    for frame, (x, y) in enumerate([(0, 22), (2, 21), (6, 20), (10, 19), (14, 18)]):
        assert torch.equal(panned[frame], whole[frame, :, y : y + 64, x : x + 64])


def test_each_scoring_crop_shows_its_box_whole(squares):
    ids = np.arange(len(squares.boxes))
    views = crops_around(squares, ids, 32, REPEATED_EDGES)
    own = views.boxes[views.box_ids == ids[:, None]]
    assert own.shape == (len(ids), 4)
    assert ((own >= 0) & (own <= 32)).all()
    batch, _ = next(batches(squares, views, len(views), CPU))
    assert_boxes_cover_the_red(batch.windows, batch)


def test_hsv_gains_agree_with_colorsys():
    generator = torch.Generator().manual_seed(0)
    frames = torch.randint(0, 6, (40, 1, 3, 1, 1), generator=generator) * 51.0
    gains = 1 + (torch.rand(40, 3, generator=generator) * 2 - 1) * torch.tensor([0.015, 0.7, 0.4])
    for rgb, gain, got in zip(frames, gains, scale_hsv(frames, gains), strict=True):
        hsv = np.multiply(colorsys.rgb_to_hsv(*(rgb.flatten() / 255).tolist()), gain.tolist()).clip(
            0, 1
        )
        assert (got.flatten() / 255).tolist() == pytest.approx(colorsys.hsv_to_rgb(*hsv), abs=1e-4)

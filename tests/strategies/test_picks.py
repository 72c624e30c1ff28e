"""What to label next: the gap, each pick against a slow version, and labels kept out of reach."""

import itertools
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import fbod
from fbod.active.cycles import Labelling, assess, divided, first_labelled, pick_more
from fbod.batching.frameset import FrameSet
from fbod.training.trainer import Trainer
from search.config.plugins import Plugin
from search.results.savings import labels_saved
from strategies import Found, Pool, make_strategy
from strategies.registry import PICKS
from tests.conftest import ROOT, SMALL_RETINANET, TINY, shown

PPAL = ROOT / "examples/plugins/ppal.py"
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def ppal():
    Plugin.load(PPAL)
    return vars(sys.modules[PICKS["ppal"].module])


def stills(count):
    return torch.stack([torch.arange(count), torch.zeros(count)], dim=1).double()


def test_the_published_budget_for_voc():
    assert Labelling().sizes(16_551) == [827 + 413 * cycle for cycle in range(7)]


@pytest.mark.parametrize("seed", range(20))
def test_the_gap_is_kept_and_halved_only_when_nothing_is_free(seed):
    rng = np.random.default_rng(seed)
    every = [(clip, frame / 8) for clip in range(3) for frame in range(rng.integers(6, 30))]
    every = [every[n] for n in rng.permutation(len(every))]
    labelled, frames = every[:2], every[2:]
    merit, count = rng.integers(0, 9, len(frames)), int(rng.integers(1, len(frames) + 1))
    expected, gap = [], 1.0
    while len(expected) < count:
        fences = labelled + [frames[n] for n in expected]
        free = [
            n
            for n, (clip, time) in enumerate(frames)
            if all(clip != other or abs(time - then) >= gap for other, then in fences)
        ]
        if free:
            expected.append(max(free, key=merit.__getitem__))
        else:
            gap /= 2
    pool = Pool(torch.tensor(merit), *(torch.tensor(m).double() for m in (frames, labelled)), count)
    pool.fill(pool.uncertainty)
    assert (pool.taken, pool.gap) == (expected, gap)


def test_core_set_takes_the_farthest_frame_again_and_again():
    features = torch.randn(40, 5, generator=torch.Generator().manual_seed(0))
    chosen = [0, 1, 2]
    for _ in range(6):
        chosen.append(
            max(range(40), key=lambda n: min(features[n].dist(features[c]) for c in chosen))
        )
    pool = Pool(torch.zeros(37), stills(40)[3:], stills(3), 6, [*features[3:]], [*features[:3]])
    assert [n + 3 for n in PICKS["core-set"].function().take(pool, 0)] == chosen[3:]


def test_ppals_distances_and_medoids_match_a_slow_version(ppal):
    torch.manual_seed(0)
    frames = [
        Found(torch.rand(n), torch.randint(2, (n,)), torch.randn(n, 4)) for n in (0, 1, 3, 0, 5, 2)
    ]

    def one_way(x, y):
        if not len(x.scores):
            return 2.0 * bool(len(y.scores))
        least = [
            min(
                [1 - f.dot(g) / f.norm() / g.norm() for _, d, g in zip(*y, strict=True) if c == d]
                or [2]
            )
            for _, c, f in zip(*x, strict=True)
        ]
        return float((x.scores * torch.tensor(least)).sum() / x.scores.sum())

    slow = [[(one_way(x, y) + one_way(y, x)) / 2 for y in frames] for x in frames]
    assert ppal["distances"](frames).numpy() == pytest.approx(np.array(slow), abs=1e-5)
    points = torch.tensor([0, 1, 2, 50, 51, 52, 90, 92, 97.0])
    apart = (points[:, None] - points).abs()
    best = min(itertools.combinations(range(9), 3), key=lambda c: apart[list(c)].amin(0).sum())
    assert sorted(ppal["medoids"](apart, 3).tolist()) == list(best)


def one_cycle(frames, model, strategy, labelled):
    recipe = replace(model.meta_model().recipe, batch_size=4, lr=0.01, optimizer="adamw")
    trainer = Trainer(frames, model, recipe, CPU, strategy.classifiers)
    trainer = trainer.on(*divided(frames, labelled, seed=0))
    stage = trainer.paced_stage(3, 0, strategy, [], trainer.frames.grades)
    list(trainer.run(stage, recipe))
    peers = list(stage.peers.values())
    return peers, *pick_more(strategy.pick, peers, frames, labelled, 6, 0, recipe.crop)


@pytest.mark.parametrize(
    ("name", "pick", "model"),
    [
        ("all-samples", "random", fbod.ModelSpec("fbod-nano")),
        ("all-samples", "entropy", fbod.ModelSpec("fbod-nano")),
        ("all-samples", "core-set", SMALL_RETINANET),
        ("all-samples", "ppal", SMALL_RETINANET),
        ("all-samples", "ppal", fbod.ModelSpec("fbod-nano")),
        ("cpl-bc", "peers", fbod.ModelSpec("fbod-nano")),
        ("mi-aod", None, fbod.ModelSpec("fbod-nano")),
        ("mi-aod", None, SMALL_RETINANET),
    ],
)
def test_labels_outside_the_labelled_set_change_nothing(tiny_dataset, ppal, name, pick, model):
    frames = FrameSet(tiny_dataset.train, TINY["size"])
    labelled = first_labelled(frames, 12, seed=0)
    known = set(zip(frames.window_clips[labelled], frames.window_frames[labelled], strict=True))

    def with_other_labels(everywhere):
        clips = []
        for number, clip in enumerate(tiny_dataset.train):
            hidden = np.array([(number, f) not in known or everywhere for f in clip.boxes["frame"]])
            boxes = clip.boxes.copy()
            boxes["corners"][hidden], boxes["grade"][hidden] = (1, 1, 90, 60), 3
            clips.append(replace(clip, boxes=boxes.repeat(1 + 2 * hidden)))
        return FrameSet(clips, TINY["size"])

    strategy = make_strategy(name, pick=pick)
    (peers, picked, _), (same_peers, same_picked, _), (other_peers, _, _) = (
        one_cycle(each, model, strategy, labelled)
        for each in (frames, with_other_labels(False), with_other_labels(True))
    )

    def equal(a, b):
        return all(map(torch.equal, a[-1].weights().values(), b[-1].weights().values()))

    assert equal(peers, same_peers)
    assert not equal(peers, other_peers)
    assert picked.tolist() == same_picked.tolist()
    assert len({*picked, *labelled}) == 12 + 6


def test_entropy_is_the_mean_over_the_top_hundredth_of_the_cells(tiny_model, tiny_frames):
    runner, part = fbod.load_model(tiny_model).runner(CPU), tiny_frames.part(np.arange(5))
    windows = shown(part, range(5), runner.detector.context)
    p = runner.predict(windows).logits.flatten(1).double().sigmoid().numpy()
    entropy = np.sort(-p * np.log(p) - (1 - p) * np.log(1 - p))[:, -4:]  # of 24 × 16 cells
    got, _ = assess(PICKS["entropy"].function(), [runner], part, None)
    assert got.numpy() == pytest.approx(entropy.mean(1), rel=1e-4)


def test_a_labelled_set_without_any_box_and_smaller_than_a_batch_still_trains(tiny_dataset):
    frames = FrameSet([replace(c, boxes=c.boxes[:0]) for c in tiny_dataset.train], TINY["size"])
    _, picked, uncertainty = one_cycle(
        frames, SMALL_RETINANET, make_strategy("mi-aod"), np.arange(3)
    )
    assert np.isfinite(uncertainty[picked]).all()


@pytest.mark.parametrize(
    ("own", "saved"),
    [([0.2, 0.6, 0.7], 5), ([0.2, 0.4, 0.6], 0), ([0.0, 0.2, 0.4], -10), ([0.6, 0.1, 0.9], 20)],
)
def test_labels_saved_by_hand(own, saved):
    assert labels_saved([10, 20, 30], own, [0.2, 0.4, 0.6]) == pytest.approx(saved)

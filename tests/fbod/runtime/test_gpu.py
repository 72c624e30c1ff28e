"""The fast path against the plain one: on the GPU if there is one, and else on an imitated one."""

import gc
import weakref
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

import fbod
from fbod.active.cycles import divided, pick_more
from fbod.batching.frameset import FrameSet
from fbod.evaluation.evaluate import evaluate
from fbod.models.fbod_net import Stage
from fbod.runtime.executors import make_executor
from fbod.synthetic.dataset import Synthetic
from fbod.training.checkpoint import resume_checkpoint, save_checkpoint
from fbod.training.scoring import score_boxes
from fbod.training.trainer import Trainer
from strategies import make_strategy
from strategies.registry import PICKS
from tests.conftest import SMALL_RETINANET, TINY
from tests.fbod.training.test_training import CPU, NANO, RECIPE, final_weights, start, train_priors
from tests.imitated_gpu import imitated_gpu

pytestmark = pytest.mark.slow
REAL = torch.cuda.is_available()
GPU = torch.device("cuda")
SHORT = replace(RECIPE, epochs=2, batch_size=2)
STILLS = replace(SHORT, optimizer="sgd", augmentation="flip", crop=None, lr=1e-3)
MODELS = {
    "nano": (NANO, replace(SHORT, augmentation="scaled")),
    "small": (fbod.ModelSpec("fbod-small"), replace(SHORT, augmentation="paper", crop=None)),
    "paper": (fbod.ModelSpec("fbod-net"), fbod.Recipe(epochs=1, batch_size=2, crop=32)),
    "retinanet": (SMALL_RETINANET, STILLS),
}
# Keep, Swap, DampedSwap and Vote.
EXCHANGES = ("random-order", "cpl-bc", "cpl-discrepancy", "cpl-vote")


@pytest.fixture(autouse=True)
def gpu(request):
    bfloat16 = "bfloat16" in request.node.name
    with (
        nullcontext() if REAL else imitated_gpu(bfloat16),
        torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True),
    ):
        yield


@pytest.fixture
def frames(tiny_dataset):
    """New for each test, since they remember their place on the device."""
    return FrameSet(tiny_dataset.train, TINY["size"])


def assert_alike(captured, eager, priors, strategy, recipe):
    stages = [start(trainer, priors, strategy, recipe) for trainer in (captured, eager)]
    weights = final_weights(captured, stages[0], recipe)
    torch.testing.assert_close(weights, final_weights(eager, stages[1], recipe))
    torch.testing.assert_close(*(stage.box_weights.tensors() for stage in stages))
    return weights


@pytest.mark.parametrize("name", MODELS)
def test_every_exchange_on_one_set_of_graphs_matches_eager_runs(frames, name, monkeypatch):
    if not REAL:  # repeated blocks show nothing new here, and take long
        monkeypatch.setattr("fbod.models.fbod_net.Stage", lambda width, _: Stage(width, 1))
    (model, recipe), frames = MODELS[name], frames.part(np.arange(2 if name == "paper" else 4) * 8)
    captured, eager = (Trainer(frames, model, recipe, GPU, capture=each) for each in (True, False))
    priors = train_priors(eager, recipe, epochs=0)
    sums = set()
    exchanges = EXCHANGES[name == "paper" :]  # it is slow, and three calls make a graph
    for number, strategy in enumerate(exchanges):
        for every in ("epoch", "batch"):
            own = replace(recipe, exchange_every=every, lr=recipe.lr / (1 + number))
            assert captured.suits(frames, model, own, classifiers=1)
            paced = make_strategy(strategy, xi0=0.001)
            sums.add(assert_alike(captured, eager, priors * 2, paced, own)[0].sum().item())
    assert len(sums) == 2 * len(exchanges)
    assert {key[0] for key in captured.peers(1)[0].executor._graphs} >= {
        "_step",
        "_begin_step",
        "_update",
    }


@pytest.mark.parametrize("name", ["nano", "retinanet"])
def test_painting_and_relabelling_match_eager_runs(tiny_dataset, name):
    (model, recipe), clips = MODELS[name], tiny_dataset.labelled_only_in(8).train[:4]
    trainers = [
        Trainer(FrameSet(clips, TINY["size"]), model, recipe, GPU, capture=each)
        for each in (True, False)
    ]
    priors = []
    for trainer in trainers:
        stage = trainer.painted(trainer.prior_stage(2, 0, 0))
        list(trainer.run(stage, recipe))
        priors.append(trainer.finish_prior(stage))
    torch.testing.assert_close(priors[0].weights, priors[1].weights)
    assert_alike(*trainers, priors[:1] * 2, make_strategy("cpl-repair"), recipe)


def test_an_update_never_trains_on_the_batch_of_another_graph(tiny_dataset):
    """Two sets differ in their longest box, so in their looks' graphs, but not in their weights."""
    recipe, sets = replace(SHORT, exchange_every="batch"), []
    for side, clip in zip((12, 30), tiny_dataset.train, strict=False):
        boxes = clip.boxes[np.unique(clip.boxes["frame"], return_index=True)[1]]
        boxes["corners"][:, 2:] = boxes["corners"][:, :2] + side
        sets.append(FrameSet([replace(clip, boxes=boxes)], TINY["size"]))
    trainers = [Trainer(sets[0], NANO, recipe, GPU, capture=each) for each in (True, False)]
    for frames in sets * 2:
        captured, eager = (trainer.on(frames) for trainer in trainers)
        priors = train_priors(eager, recipe, epochs=0)
        assert_alike(captured, eager, priors, make_strategy("spl-bc", xi0=0.001), recipe)


def test_labelled_sets_of_one_data_set_share_their_graphs(frames):
    whole = Trainer(frames, NANO, SHORT, GPU)
    for first in range(0, 64, 8):
        trainer = whole.on(frames.part(np.arange(first, first + 8)))
        list(trainer.run(trainer.prior_stage(1, 0, 0), SHORT))
    assert len(whole.peers(1)[0].executor._graphs) == 1


def test_graphs_are_bounded_and_those_dropped_are_captured_again():
    executor = make_executor(GPU, capture=True)
    for length in [*range(1, 40)] * 2:
        for value in range(4):
            doubled = executor.call(torch.mul, torch.full((length,), value, device=GPU), 2)
            executor.wait()
            assert doubled.tolist() == [2 * value] * length
        assert 0 < len(executor._graphs) <= 12


def test_nothing_is_collected_during_a_capture():
    class Cycle:
        pass

    executor, collected, threshold = make_executor(GPU, capture=True), [], gc.get_threshold()

    def making_garbage(values):
        gc.collect(0)  # else a collection just now could age it beyond the next ones' reach
        garbage = Cycle()
        garbage.itself = garbage
        seen = weakref.ref(garbage)
        del garbage
        _ = [[] for _ in range(50_000)]
        collected.append(seen() is None)
        return values + 1

    gc.set_threshold(1000)
    try:
        for _ in range(4):
            executor.call(making_garbage, torch.ones(1, device=GPU))
    finally:
        gc.set_threshold(*threshold)
    assert collected == [True, True, False]  # two calls to warm up, then the capture


def test_a_checkpoint_resumes_into_captured_graphs(frames, tmp_path):
    trainer = Trainer(frames.part(np.arange(8)), NANO, SHORT, GPU)
    priors, strategy = train_priors(trainer, SHORT, 1), make_strategy("cpl-bc", xi0=0.001)
    stage = start(trainer, priors, strategy, SHORT)
    next(trainer.run(stage, SHORT))
    save_checkpoint(tmp_path / "checkpoint", stage, 1)
    unbroken = final_weights(trainer, stage, SHORT, 1)
    stage = start(trainer, priors, strategy, SHORT)
    done = resume_checkpoint(tmp_path / "checkpoint", stage)
    torch.testing.assert_close(final_weights(trainer, stage, SHORT, done), unbroken)


@pytest.mark.parametrize("name", ["nano", "retinanet"])
def test_ignored_boxes_are_captured_too(tiny_dataset, name):
    (model, recipe), boxes = MODELS[name], tiny_dataset.train[0].boxes.copy()
    boxes["ignored"][::2] = True
    frames = FrameSet([replace(tiny_dataset.train[0], boxes=boxes)], TINY["size"])
    captured, eager = (Trainer(frames, model, recipe, GPU, capture=each) for each in (True, False))
    priors = train_priors(eager, recipe, epochs=0)
    assert_alike(captured, eager, priors, make_strategy("spl-bc", xi0=0.001), recipe)


def test_streamed_frames_train_the_same_as_resident_ones(tiny_dataset, frames, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("fbod.batching.pixels.GPU_WORKING_BYTES", 2**50)
        streamed = FrameSet(tiny_dataset.train, frames.size)
        assert streamed.stores.whole.pixels.resident(GPU) is None
    assert frames.stores.whole.pixels.resident(GPU).is_cuda
    results = [train_priors(Trainer(each, NANO, RECIPE, GPU)) for each in (streamed, frames)]
    torch.testing.assert_close(*([vars(prior) for prior in priors] for priors in results))


def test_in_bfloat16_scores_and_metrics_agree_with_the_cpu(tiny_model, frames):
    runners = [fbod.load_model(tiny_model).runner(each) for each in (CPU, GPU)]
    for crop in (None, 64):
        scores = [score_boxes([runner], frames, crop) for runner in runners]
        torch.testing.assert_close(*scores, atol=0.03, rtol=0)
    on_cpu, on_gpu = (evaluate([runner], frames)[0].metrics() for runner in runners)
    assert on_cpu["ap50"] > 0.3
    assert on_gpu == pytest.approx(on_cpu, abs=0.04)


def test_the_python_interface_trains_and_detects_there(tiny_dataset):
    model = fbod.train(tiny_dataset, epochs=12, batch_size=8)
    assert model.runner().device.type == "cuda"
    assert model.evaluate(tiny_dataset.test)["ap50"] > 0.2
    video = Synthetic(1, 1, 1, frames=5, size=(300, 200)).folder() / "videos/test/test_0.mp4"
    for tiled in (False, True):
        assert [found.frame for found in model.detect(video, 0.01, tiled)] == list(range(5))


@pytest.mark.parametrize("name", ["l1", "l2", "bce", "focal", "kl", "js"])
@pytest.mark.parametrize("model", ["nano", "retinanet"])
def test_mi_aod_stays_finite_in_bfloat16(frames, model, name):
    (model, recipe), labelled = MODELS[model], np.arange(2)
    strategy = make_strategy("mi-aod", discrepancy=name)
    trainer = Trainer(frames, model, recipe, GPU, 2).on(*divided(frames, labelled, 0))
    stage = trainer.paced_stage(13, 0, strategy, [], trainer.frames.grades)
    assert np.isfinite([epoch.losses for epoch in trainer.run(stage, recipe)]).all()
    _, values = pick_more(strategy.pick, trainer.peers(1), frames, labelled, 4, 0, None)
    assert np.isfinite(values[2:]).all()


@pytest.mark.parametrize("name", ["random", "entropy", "peers", "core-set"])
def test_every_pick_runs_there(frames, name):
    peers, labelled = Trainer(frames, NANO, RECIPE, GPU).peers(2), np.arange(8)
    picked, _ = pick_more(PICKS[name].call({}), peers, frames, labelled, 4, 0, None)
    assert len(set(picked) - set(labelled)) == 4


def test_compiling_changes_the_losses_only_by_rounding(frames, monkeypatch):
    asked, compile = [], torch.compile

    def compiling(function, **options):
        asked.append(function)
        # The compiler cannot see through the imitation. test_training traces these for real.
        return compile(function, **options) if REAL else function

    def losses(**changes):
        recipe = replace(RECIPE, augmentation="paper", crop=None, epochs=10**5, **changes)
        trainer = Trainer(frames, NANO, recipe, GPU)
        return [epoch.losses[0] for epoch in trainer.run(trainer.prior_stage(1, 0, 0), recipe)]

    monkeypatch.setattr(torch, "compile", compiling)
    plain = losses()
    assert not asked, "however long the run, only the user turns it on"
    # Only the first epoch: training soon amplifies rounding into the difference between two seeds.
    assert losses(compile=True) == pytest.approx(plain, rel=0.03)
    assert asked


def test_the_device_refuses_what_a_real_one_does():
    there, here = torch.ones(3, device=GPU), torch.ones(3)
    with pytest.raises(RuntimeError, match="same device"):
        there + here
    with pytest.raises(TypeError, match="numpy"):
        there[1:].numpy()
    executor, calls = make_executor(GPU, capture=True), []

    def counting(values):
        calls.append(1)
        return values * len(calls)

    results = [executor.call(counting, there * value) for value in range(1, 6)]
    executor.wait()
    assert [result[0].item() for result in results] == [1, 4, 9, 12, 15]

"""The fast path against the plain one. These skip without a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import fbod
from fbod.active.cycles import divided, pick_more
from fbod.data import frameset
from fbod.evaluation.evaluate import evaluate
from fbod.training.scoring import score_boxes
from fbod.training.trainer import Trainer
from strategies import make_strategy
from tests.conftest import SMALL_RETINANET
from tests.test_training import CPU, NANO, RECIPE, final_weights, start, train_priors

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = torch.device("cuda")
PAPER = fbod.ModelSpec("fbod-net"), fbod.Recipe(epochs=2)
STILLS = SMALL_RETINANET, fbod.Recipe(epochs=2, optimizer="sgd", augmentation="flip")


@pytest.fixture(autouse=True)
def repeatable_kernels():
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True):
        yield


@pytest.mark.parametrize(
    ("model", "recipe"), [(NANO, RECIPE), PAPER, STILLS], ids=["nano", "paper", "retinanet"]
)
def test_different_trials_on_one_set_of_graphs_match_eager_runs(tiny_frames, model, recipe):
    trials = [
        (make_strategy("cpl-bc", xi0=0.02), recipe),
        (make_strategy("spl-linear", lambda0=0.9), replace(recipe, lr=recipe.lr / 3)),
        (make_strategy("random-order", xi0=0.02), replace(recipe, exchange_every="batch")),
        (make_strategy("cpl-discrepancy", xi0=0.02), replace(recipe, exchange_every="batch")),
    ]
    worker, results = Trainer(tiny_frames, model, recipe, GPU), []
    priors = train_priors(worker, recipe, epochs=1)
    for strategy, own in trials:
        assert worker.suits(tiny_frames, model, own, classifiers=1)
        stage = start(worker, priors, strategy, own)
        captured = final_weights(worker, stage, own)
        eager = Trainer(tiny_frames, model, own, GPU, capture=False)
        eager_stage = start(eager, priors, strategy, own)
        torch.testing.assert_close(captured, final_weights(eager, eager_stage, own))
        torch.testing.assert_close(stage.ledger.tensors(), eager_stage.ledger.tensors())
        results.append(captured[0])
    assert not torch.allclose(results[0], results[1], atol=1e-4)


def test_streamed_frames_train_the_same_as_resident_ones(tiny_dataset, tiny_frames, monkeypatch):
    monkeypatch.setattr(frameset, "GPU_WORKING_BYTES", 2**50)
    streamed = frameset.FrameSet(tiny_dataset.train, tiny_frames.size)
    assert streamed.pixels(GPU).device == CPU
    monkeypatch.undo()
    assert tiny_frames.pixels(GPU).is_cuda
    results = [
        train_priors(Trainer(frames, NANO, RECIPE, GPU)) for frames in (streamed, tiny_frames)
    ]
    torch.testing.assert_close(*([vars(prior) for prior in priors] for priors in results))


def test_scores_and_metrics_agree_with_the_cpu(tiny_frames):
    (prior, _) = train_priors(Trainer(tiny_frames, NANO, RECIPE, GPU), epochs=30)
    model = fbod.TrainedModel(NANO, tiny_frames.size, [prior.weights])
    runners = [model.runner(device) for device in (CPU, GPU)]
    for crop in (None, 64):
        scores = [score_boxes([runner], tiny_frames, crop) for runner in runners]
        torch.testing.assert_close(*scores, atol=0.03, rtol=0)
    on_cpu, on_gpu = (evaluate([runner], tiny_frames)[0].metrics() for runner in runners)
    assert on_cpu["ap50"] > 0.3
    assert on_gpu == pytest.approx(on_cpu, abs=0.04)


def test_compiling_changes_the_losses_only_by_rounding(tiny_frames):
    def losses(compile):
        recipe = replace(RECIPE, compile=compile, augmentation="paper", crop=None)
        trainer = Trainer(tiny_frames, NANO, recipe, GPU)
        return [epoch.losses[0] for epoch in trainer.run(trainer.prior_stage(1, 0, 0), recipe)]

    # Only the first epoch: training soon amplifies rounding into the difference between two seeds.
    assert losses(compile=True) == pytest.approx(losses(compile=False), rel=0.03)


@pytest.mark.parametrize("name", ["l1", "l2", "bce", "focal", "kl", "js"])
@pytest.mark.parametrize(("model", "recipe"), [(NANO, RECIPE), STILLS], ids=["nano", "retinanet"])
def test_mi_aod_stays_finite_in_bfloat16(tiny_frames, model, recipe, name):
    strategy, labelled = make_strategy("mi-aod", discrepancy=name), np.arange(32)
    trainer = Trainer(tiny_frames, model, recipe, GPU, 2).on(*divided(tiny_frames, labelled, 0))
    stage = trainer.paced_stage(13, 0, strategy, [], trainer.frames.grades)
    assert np.isfinite([epoch.losses for epoch in trainer.run(stage, recipe)]).all()
    _, values = pick_more(strategy.pick, trainer.peers(1), tiny_frames, labelled, 4, 0, None)
    assert np.isfinite(values[32:]).all()

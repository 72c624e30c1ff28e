import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import fbod
from fbod.batching.frameset import FrameSet
from fbod.data.label_noise import LabelNoise
from fbod.errors import TrainingDiverged
from fbod.inference.runner import Runner
from fbod.models.compact import Block
from fbod.synthetic.dataset import Synthetic
from fbod.training.checkpoint import resume_checkpoint, save_checkpoint
from fbod.training.grades import grades_from_confidence
from fbod.training.loader import BatchLoader
from fbod.training.scoring import score_boxes
from fbod.training.trainer import Trainer
from strategies import Strategy, make_strategy
from tests.conftest import TINY

CPU = torch.device("cpu")
NANO = fbod.ModelSpec("fbod-nano")
RECIPE = replace(NANO.meta_model().recipe, batch_size=8, epochs=3)


def train_priors(trainer, recipe=RECIPE, epochs=2, seed=0):
    priors = []
    for peer in range(2):
        stage = trainer.prior_stage(epochs, seed, peer)
        list(trainer.run(stage, recipe))
        priors.append(trainer.finish_prior(stage))
    return priors


def start(trainer, priors, strategy, recipe=RECIPE):
    peers = strategy.exchange.peers
    return trainer.paced_stage(recipe.epochs, 0, strategy, priors[:peers], trainer.frames.grades)


def final_weights(trainer, stage, recipe=RECIPE, first_epoch=0):
    list(trainer.run(stage, recipe, first_epoch))
    return [
        torch.cat([t.flatten() for t in peer.weights().values()]) for peer in stage.peers.values()
    ]


@pytest.fixture(scope="module")
def trainer(tiny_frames):
    return Trainer(tiny_frames, NANO, RECIPE, CPU)


@pytest.fixture(scope="module")
def priors(trainer):
    return train_priors(trainer)


@pytest.mark.slow
def test_the_python_api_trains_a_detector_that_survives_saving(tmp_path):
    dataset = fbod.read_dataset(Synthetic().folder())
    model = fbod.train(
        dataset, "fbod-nano", make_strategy("cpl-bc", xi0=0.3), prior_epochs=4, epochs=3
    )
    metrics = model.evaluate(dataset.test)
    assert metrics["ap50"] > 0.5
    model.save(tmp_path)
    assert fbod.load_model(tmp_path).evaluate(dataset.test) == metrics


def test_fbod_loads_none_of_the_search_stack():
    code = "import sys, fbod; sys.exit(bool({'ray', 'optuna', 'mlflow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_the_papers_network_and_recipe_learn(tiny_frames):
    recipe = fbod.Recipe(batch_size=4)
    trainer = Trainer(tiny_frames.part(np.arange(8)), fbod.ModelSpec("fbod-net"), recipe, CPU)
    losses = [epoch.losses[0] for epoch in trainer.run(trainer.prior_stage(6, 0, 0), recipe)]
    assert max(losses[-2:]) < losses[0]


@pytest.mark.parametrize("exchange_every", ["epoch", "batch"])
def test_each_peer_steps_with_the_weights_in_the_ledger(trainer, priors, exchange_every):
    """Weights from the other peer reach the loss: silencing one peer's boxes changes only it."""
    recipe = replace(RECIPE, exchange_every=exchange_every)

    def run(*levels):
        def exchange(weights, scores):
            return weights * torch.tensor(levels)[:, None]

        exchange.peers = 2
        strategy = replace(make_strategy("all-samples"), exchange=exchange)
        return final_weights(trainer, start(trainer, priors, strategy, recipe), recipe)

    both, first_only = run(1.0, 1.0), run(1.0, 0.0)
    (single,) = final_weights(
        trainer, start(trainer, priors, make_strategy("all-samples"), recipe), recipe
    )
    assert torch.equal(both[0], first_only[0])
    assert torch.equal(both[0], single), "a single model is a pair's first peer"
    assert not torch.equal(both[1], first_only[1])


def test_per_batch_exchange_shows_a_plug_in_only_real_boxes(trainer, priors):
    recipe, seen = replace(RECIPE, exchange_every="batch", epochs=1), []

    def minimizer(scores, progress):
        seen.append((progress, scores.confidence))
        return scores.confidence

    stage = start(trainer, priors, Strategy(minimizer, lambda progress: progress), recipe)
    final_weights(trainer, stage, recipe)
    assert [progress for progress, _ in seen[1:]] == [step / 8 for step in range(8)]
    assert all((confidence > 0).all() and not confidence.requires_grad for _, confidence in seen)
    assert torch.equal(stage.box_weights.weights, stage.box_weights.scores[:, 0])


@pytest.mark.parametrize("exchange_every", ["epoch", "batch"])
@pytest.mark.parametrize("name", ["cpl-bc", "random-order"])
def test_a_resumed_stage_ends_exactly_as_an_unbroken_one(
    trainer, priors, tmp_path, name, exchange_every
):
    recipe, strategy = replace(RECIPE, exchange_every=exchange_every), make_strategy(name, xi0=0.02)
    stage = start(trainer, priors, strategy, recipe)
    next(trainer.run(stage, recipe))
    save_checkpoint(tmp_path / "checkpoint", stage, 1)
    unbroken = final_weights(trainer, start(trainer, priors, strategy, recipe), recipe)

    fresh = Trainer(trainer.frames, NANO, recipe, CPU)
    stage = start(fresh, priors, strategy, recipe)
    resumed = final_weights(fresh, stage, recipe, resume_checkpoint(tmp_path / "checkpoint", stage))
    assert all(map(torch.equal, resumed, unbroken))


@pytest.mark.slow
def test_scores_on_crops_agree_with_whole_frames():
    frames = FrameSet(fbod.read_dataset(Synthetic().folder()).train[:12], (192, 128))
    trainer = Trainer(frames, NANO, RECIPE, CPU)
    list(trainer.run(trainer.prior_stage(8, 0, 0), RECIPE))
    whole, cropped = (score_boxes(trainer.peers(1), frames, crop)[0] for crop in (None, 64))
    assert whole[0].std() > 0.1
    assert (whole - cropped).abs().mean() < whole[0].std() / 10


def test_divergence_is_an_error(tiny_dataset):
    with pytest.raises(TrainingDiverged):
        fbod.train(tiny_dataset, epochs=2, lr=1e30)


def test_the_papers_learning_rate():
    assert fbod.Recipe().learning_rate(epoch=10, progress=0.1) == pytest.approx(1e-3 * 0.95**10)


def test_the_most_confident_seven_tenths_are_easy_even_when_tied():
    assert (grades_from_confidence(torch.arange(10.0)) <= 1).tolist() == [False] * 3 + [True] * 7
    assert (grades_from_confidence(torch.ones(20)) <= 1).sum() == 14


def test_a_model_from_a_newer_release_or_with_a_damaged_file_is_refused(tmp_path):
    fbod.TrainedModel(NANO, TINY["size"], [NANO.build().state_dict()]).save(tmp_path)
    (tmp_path / "peer-0.safetensors").write_bytes(b"cut short")
    with pytest.raises(fbod.InputError, match="damaged"):
        fbod.load_model(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(fbod.InputError, match="Upgrade"):
        fbod.load_model(tmp_path)


@pytest.mark.parametrize(
    ("model", "augmentation"), [("fbod-nano", "scaled"), ("fbod-small", "paper")]
)
def test_all_that_a_gpu_compiles_traces_whole_and_once_for_both_peers(
    tiny_frames, monkeypatch, model, augmentation
):
    """A break in a graph would not fail there, but quietly lose the speed."""
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    def compiled(self, function):
        return torch.compile(function, dynamic=False, fullgraph=True, backend=backend)

    torch.compiler.reset()
    monkeypatch.setattr(Runner, "_compiled", compiled)
    monkeypatch.setattr(
        Block, "forward", lambda self, x: self.norm(self.conv(x)).relu_()
    )  # as on a GPU
    recipe = fbod.Recipe(batch_size=2, augmentation=augmentation)
    trainer = Trainer(tiny_frames, fbod.ModelSpec(model), recipe, CPU)
    batch, slots = next(
        BatchLoader(tiny_frames, recipe, trainer.model.meta_model().context, CPU).epoch(0)
    )
    for peer in trainer.peers(2) * 2:
        peer.step(batch, torch.ones(slots.box_ids.shape), lr=1e-3)
        peer.score(batch)
    assert len(graphs) == 5  # augmentation, network and loss; then network and scores


def test_the_papers_threshold_admits_many_boxes_of_a_compact_prior_under_label_noise():
    noise, clips = LabelNoise(0.2, 0.1, 0.1), fbod.read_dataset(Synthetic().folder()).train
    frames = FrameSet([noise.spoil(clip) for clip in clips], (192, 128))
    trainer = Trainer(frames, NANO, RECIPE, CPU)
    stage = trainer.prior_stage(4, 0, 0)
    list(trainer.run(stage, RECIPE))
    assert (trainer.finish_prior(stage).scores[0] > 0.8).float().mean() > 0.3

"""MI-AOD's formulas against reference values, and its phases on real training steps."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import fbod
from fbod.batching.frameset import FrameSet
from fbod.training.loader import BatchLoader
from fbod.training.trainer import Trainer
from strategies import Evidence, Instances, make_strategy, mi_aod
from strategies.phases import phase_starts
from strategies.registry import DISCREPANCIES
from tests.conftest import SMALL_RETINANET, TINY, reference

SIX = pytest.mark.parametrize("name", ["l1", "l2", "bce", "focal", "kl", "js"])
IMAGES = pytest.mark.parametrize("kind", ["multi_class_image", "one_class_image"])
VALUES = reference("discrepancies")
CPU = torch.device("cpu")
LABEL, MINIMISE, MAXIMISE = range(3)


def exactly(expected):
    return pytest.approx(np.asarray(expected), rel=1e-8, abs=1e-12)


def joined(levels):
    return torch.tensor([anchor for level in levels for anchor in level], dtype=torch.float64)


def instances_of(kind):
    a, b, bag = (
        joined(VALUES["multi_class_image"][f"logits_{k}"])[None] for k in ("a", "b", "mil")
    )
    if kind == "one_class_image":
        return Instances(torch.stack([a, b])[..., :1], (4, 2))
    return Instances(torch.stack([a, b]), (4, 2), bag)


@IMAGES
def test_weights_and_image_scores_match_the_reference(kind):
    instances, expected = instances_of(kind), VALUES[kind]
    assert mi_aod.instance_weights(instances)[0].numpy() == exactly(joined(expected["weights"]))
    assert mi_aod.image_scores(instances)[0].numpy() == exactly(expected["image_score"])


def test_the_image_loss_matches_the_reference_and_is_left_out_for_one_class():
    instances, expected = instances_of("multi_class_image"), VALUES["multi_class_image"]
    shown = torch.tensor([expected["image_label"]])
    assert mi_aod.image_loss(instances, shown).item() == exactly(expected["image_loss"])
    assert mi_aod.pseudo_labels(instances)[0].tolist() == expected["pseudo_label"]
    assert mi_aod.image_loss(instances, shown, counted=torch.tensor([False])) == 0
    assert mi_aod.image_loss(instances_of("one_class_image"), shown[:, 1:2]) == 0


@IMAGES
@SIX
def test_discrepancy_and_uncertainty_match_the_reference(kind, name):
    instances, expected = instances_of(kind), VALUES[kind]
    weighted = mi_aod.weighted_discrepancy(instances, DISCREPANCIES[name].function)
    assert weighted.item() == exactly(expected["weighted_discrepancy"][name])
    pick = make_strategy("mi-aod", pick_discrepancy=name).pick
    # Anchors on the bars around the picture must not count, however much they disagree.
    bars = torch.tensor([9.0, -9.0]).view(2, 1, 1, 1).expand_as(instances.logits)
    logits, inside = torch.cat([instances.logits, bars], 2)[None], torch.arange(12)[None] < 6
    for top, value in expected["image_uncertainty_by_k"][name].items():
        seen = Evidence(logits, inside, int(top), None, None, None)
        assert pick.uncertainty(seen).item() == exactly(value)


@SIX
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_no_variant_gives_nan_or_pulls_without_bound(name, dtype):
    ends = torch.tensor([-3e38, -1e4, -30, -1, 0, 1, 30, 1e4, 3e38])
    logits = torch.cartesian_prod(ends, ends).T.reshape(2, 3, 9, 3).to(dtype).requires_grad_()
    options = {"gamma": 0.3} if name == "focal" else {}
    phases = make_strategy("mi-aod", discrepancy=name, **options).phases
    for phase in (phases[MINIMISE], phases[MAXIMISE]):
        loss = phase.unlabelled_loss(Instances(logits, (6, 3), logits[0].float()))
        assert loss.isfinite()
        assert torch.autograd.grad(loss, logits)[0].isfinite().all()
    assert loss >= -0.5 * 2 * 2 * 2 / 3 - 1e-6  # λ, the batch, the limit, and two levels over C


def test_a_cycle_has_the_published_phases():
    phases = make_strategy("mi-aod").phases
    starts = phase_starts(phases, 26, has_unlabelled=True)
    assert list(starts) == [0, 6, 8, 10, 16, 18, 20]
    assert [phase.trains for phase in starts.values()][1:3] == [("body",), ("classifiers",)]
    assert list(phase_starts(phases, 18, has_unlabelled=False).values()) == [phases[LABEL]] * 3


@pytest.fixture(scope="module", params=["fbod-nano", "retinanet"])
def warm(request, tiny_dataset):
    """A twin-headed trainer after a little labelled training, and its weights."""
    two_classes = request.param == "retinanet"
    model = SMALL_RETINANET if two_classes else fbod.ModelSpec("fbod-nano")
    frames = FrameSet(tiny_dataset.train, TINY["size"], classes=1 + two_classes)
    frames.labels["class"] = (frames.labels["grade"] > 1) * two_classes
    recipe = replace(model.meta_model().recipe, batch_size=8, optimizer="adamw", lr=3e-3, crop=None)
    parts = frames.part(np.arange(0, 16)), frames.part(np.arange(32, 48), labelled=False)
    trainer = Trainer(frames, model, recipe, CPU, classifiers=2).on(*parts)
    strategy = make_strategy("mi-aod")
    run_phase(trainer, recipe, strategy, LABEL, None, epochs=25)  # until BatchNorm has settled
    return trainer, recipe, trainer.peers(1)[0].weights(), parts[1]


def run_phase(trainer, recipe, strategy, number, start, epochs=2):
    only = replace(strategy, phases=[strategy.phases[number]])
    stage = trainer.paced_stage(epochs, 0, only, [], trainer.frames.grades)
    if start:
        stage.peers[0].restart(start)
    assert all(np.isfinite(epoch.losses) for epoch in trainer.run(stage, recipe))
    return stage.peers[0].weights()


@pytest.mark.parametrize("number", [LABEL, MINIMISE, MAXIMISE])
def test_what_a_phase_freezes_stays_bit_identical_and_the_rest_moves(warm, number):
    trainer, recipe, before, _ = warm
    after = run_phase(trainer, recipe, make_strategy("mi-aod"), number, before, epochs=1)
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    classifiers = {name for name in before if name.startswith(("twins", "classifiers"))}
    body = before.keys() - classifiers
    assert classifiers & changed == (set() if number == MINIMISE else classifiers)
    assert len(body & changed) == 0 if number == MAXIMISE else len(body & changed) > 0.9 * len(body)


@SIX
def test_maximising_raises_the_discrepancy_on_unlabelled_frames_and_minimising_lowers_it(
    warm, name
):
    trainer, recipe, start, unlabelled = warm
    (peer,) = trainer.peers(1)
    loader = BatchLoader(unlabelled, replace(recipe, batch_size=16), peer.detector.context, CPU)
    ((batch, _),) = loader.epoch(0)

    def after(number, weight, start):
        strategy = make_strategy("mi-aod", discrepancy=name, discrepancy_weight=weight)
        rate = recipe.lr * (10 if number == MAXIMISE else 1)
        weights = run_phase(trainer, replace(recipe, lr=rate), strategy, number, start)
        instances = peer.detector.instances(peer.predict(batch.windows))
        return weights, mi_aod.weighted_discrepancy(instances, DISCREPANCIES[name].function).mean()

    # Against the same steps with no weight on it, so that the detection loss is not the cause.
    apart, maximised = after(MAXIMISE, 1e4, start)
    assert maximised > after(MAXIMISE, 0, start)[1]
    assert after(MINIMISE, 1e4, apart)[1] < min(maximised, after(MINIMISE, 0, apart)[1])


def test_without_mil_weights_the_discrepancy_is_each_levels_plain_mean():
    instances = instances_of("multi_class_image")
    gaps = (instances.logits[0].sigmoid() - instances.logits[1].sigmoid()).square()[0].numpy()
    got = mi_aod.weighted_discrepancy(instances, DISCREPANCIES["l2"].function, mil=False)
    assert got.item() == exactly(gaps[:4].mean() + gaps[4:].mean())

import math

import numpy as np
import pytest
import torch
from torch import nn

from fbod.inference.nms import to_detections
from fbod.models import ModelSpec, Targets, simota
from fbod.models.fbod_net import AlignedBlock, PyramidPooling, leaky
from fbod.models.layers import mish_by_one_exponential
from tests.conftest import near, reference

PACING = reference("pacing")
CASES = pytest.mark.parametrize("case", PACING["cases"], ids=lambda case: case["name"])
MODELS = pytest.mark.parametrize("name", ["fbod-net", "fbod-small", "fbod-nano"])


def padded(rows, slots, width=()):
    values = torch.zeros(len(rows), slots, *width)
    for number, row in enumerate(rows):
        values[number, : len(row)] = torch.tensor(row).view(-1, *width)
    return values


def targets_of(boxes, slots=4, longest=20):
    valid = padded([[1.0] * len(row) for row in boxes], slots).bool()
    return Targets(padded(boxes, slots, (4,)), valid, longest)


def inputs_of(*cases, longest=20):
    logits, offsets = (
        torch.tensor([case[key] for case in cases], requires_grad=True)
        for key in ("logits", "offsets")
    )
    targets = targets_of([case["boxes"] for case in cases], longest=longest)
    return logits, offsets, targets, padded([case["weights"] for case in cases], 4)


def flat_prediction(rows=16, columns=24):
    offsets = torch.tensor([-0.05, -0.05, 0.05, 0.05])[None, :, None, None].repeat(
        1, 1, rows, columns
    )
    return simota.decode(torch.linspace(-4, 0, rows * columns).view(1, rows, columns), offsets)


def test_fbod_net_has_the_papers_parameters():
    network = ModelSpec("fbod-net").meta_model()
    counts = {
        name: sum(p.numel() for p in part.parameters()) for name, part in network.named_children()
    }
    assert counts | {"total": sum(counts.values())} == PACING["parameters"]


@CASES
@pytest.mark.parametrize("longest", [16, 48])
def test_assignment_matches_the_reference(case, longest):
    logits, offsets, targets, _ = inputs_of(case, longest=longest)
    assignment, expected = simota.assign(simota.decode(logits, offsets), targets), case["expected"]
    for slot, cells in enumerate(expected["positives"]):
        own = assignment.positive & (assignment.owner == slot)
        assert own.view(16, 24).nonzero().tolist() == cells
    assert assignment.positive.sum() == expected["n_positive"]
    assert assignment.negative.sum() == expected["n_negative"]
    own_anchors = simota.own_anchors(assignment.patches, targets).sum(-1)
    assert own_anchors[targets.valid].tolist() == expected["n_own_anchors"]


@CASES
def test_loss_and_its_gradient_match_the_reference(case):
    logits, offsets, targets, weights = inputs_of(case)
    loss = simota.loss(simota.decode(logits, offsets), targets, weights)
    loss.backward()
    assert loss.item() == near(case["expected"]["loss"])
    assert logits.grad.abs().sum().item() == near(case["expected"]["grad_abs_sum_logits"])
    assert offsets.grad.abs().sum().item() == near(case["expected"]["grad_abs_sum_offsets"])


def test_batch_loss_matches_the_reference():
    logits, offsets, targets, weights = inputs_of(*PACING["cases"])
    assert simota.loss(simota.decode(logits, offsets), targets, weights).item() == near(
        PACING["batch_loss"]
    )


@CASES
def test_box_scores_match_the_reference(case):
    logits, offsets, targets, _ = inputs_of(case)
    confidence, loss = simota.score(simota.decode(logits, offsets), targets)
    assert confidence[targets.valid].tolist() == near(case["expected"]["bird_confidence"])
    assert loss[targets.valid].tolist() == near(case["expected"]["bird_loss"])


@CASES
def test_detections_match_the_reference(case):
    logits, offsets, _, _ = inputs_of(case)
    prediction = simota.decode(logits.detach(), offsets.detach())
    cells = torch.cat([prediction.boxes, prediction.logits.sigmoid()[..., None]], -1).flatten(1, 2)
    cells = torch.nn.functional.pad(cells[:, cells[0, :, 4].argsort(descending=True)], (0, 1))
    found = to_detections(cells, np.zeros(1, int), nms_iou=0.3)
    found = found[found["score"] > 0.3]
    assert np.column_stack([found["corners"], found["score"]]) == near(
        np.array(case["expected"]["detections"])
    )


def test_an_empty_frame_costs_its_twenty_highest_negatives():
    prediction = flat_prediction()
    expected = prediction.logits.flatten()[-20:].sigmoid().square().sum().item()
    assert simota.loss(prediction, targets_of([[]]), torch.ones(1, 4)).item() == near(expected)


def test_two_equal_boxes_tie_and_are_scored_on_their_candidates():
    prediction, targets = flat_prediction(), targets_of([[[10.2, 10.4, 17.1, 16.7]] * 2])
    assert not simota.assign(prediction, targets).positive.any()
    last_candidate = prediction.logits[0, math.ceil(16.7 / 2 - 0.5), math.ceil(17.1 / 2 - 0.5)]
    assert simota.score(prediction, targets)[0][0, :2].tolist() == near(
        [last_candidate.sigmoid().item()] * 2
    )


def test_padding_to_sixteen_channels_changes_nothing():
    aligned, plain, x = AlignedBlock(15, 15), leaky(15, 15, 3), torch.randn(2, 15, 8, 8)
    plain[0].weight = aligned.conv.weight
    for training in (True, False):
        got = aligned.train(training)(nn.functional.pad(x, (0, 0, 0, 0, 0, 1)))
        torch.testing.assert_close(got[:, :15], plain.train(training)(x))
        assert not got[:, 15].any()


def test_repeated_pooling_gives_the_papers_windows():
    block, x = PyramidPooling(), torch.randn(1, 2, 12, 21)
    block.before = block.after = nn.Identity()
    pools = [nn.functional.max_pool2d(x, size, 1, size // 2) for size in (13, 9, 5, 1)]
    assert torch.equal(block(x), torch.cat(pools, 1))


def test_the_rearranged_mish_has_the_same_values_and_gradient():
    x = torch.cat([torch.linspace(-30, 30, 601), torch.tensor([-1e4, 1e4])]).requires_grad_()
    got, expected = mish_by_one_exponential(x), nn.functional.mish(x)
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (got, expected)))


def test_folding_batch_norm_changes_nothing():
    block, x = ModelSpec("fbod-nano").build().stem, torch.randn(4, 8, 16, 16) * 3 + 1
    block(x)
    torch.testing.assert_close(block.eval()(x), block.norm(block.conv(x)).relu())


@MODELS
def test_a_weight_scales_only_its_own_boxs_terms(name):
    detector = ModelSpec(name).build()
    windows = torch.randint(256, (1, 5, 3, 64, 64), generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        prediction = detector(detector.encode(windows))
    targets = targets_of([[[5, 6, 20, 19], [40, 38, 54, 55]]], slots=3)

    def loss(*weights):
        return detector.loss(prediction, targets, torch.tensor([weights])).item()

    background = loss(0.0, 0.0, 0.0)
    first, second = loss(1.0, 0.0, 0.0) - background, loss(0.0, 1.0, 0.0) - background
    assert min(background, first, second) > 0
    assert loss(0.3, 0.8, 1.0) == near(background + 0.3 * first + 0.8 * second)


def test_a_box_smaller_than_a_cell_still_has_an_anchor():
    detector = ModelSpec("fbod-nano").build()
    prediction = detector(detector.encode(torch.zeros(1, 5, 3, 32, 32)))
    prediction.logits[0, 2, 3] = 2.0
    confidence, _ = detector.score(prediction, targets_of([[[12.1, 8.1, 13.0, 9.0]]], longest=1))
    assert confidence[0, 0].item() == near(1 / (1 + math.exp(-2)))

import math
import random
from functools import partial

import numpy as np
import pytest
import torch

from strategies import Keep, Scores, Strategy, StrategyError, Swap, make_strategy, minimizers
from strategies.registry import DISCREPANCIES, STRATEGIES
from strategies.rehearsal import made_up_scores, rehearse
from tests.conftest import near, reference

PACING, DISCREPANCY = reference("pacing"), reference("discrepancies")
BUILT_IN = sorted(STRATEGIES)


def scores(confidence=None, loss=None, grade=None):
    zeros = [0] * len(confidence or loss or grade)
    confidence, loss = (torch.tensor(values or zeros).float() for values in (confidence, loss))
    return Scores(confidence, loss, torch.tensor(grade or zeros))


def weights(name, *peers, progress=0.0, seed=0, **parameters):
    strategy = make_strategy(name, **parameters)
    return strategy.weigh(peers, progress, [seed + n for n in range(len(peers))])[0].tolist()


@pytest.mark.parametrize("case", PACING["schedules"])
def test_schedules_match_the_reference(case):
    ramp = {key: case[key] for key in ("e1", "e2", "r")}
    xi = make_strategy("cpl-bc", xi0=case["xi0"], **ramp).schedule
    limit = make_strategy("spl-hard", lambda0=case["lambda0"], **ramp).schedule
    assert list(map(xi, case["progress"])) == near(case["xi"])
    assert list(map(limit, case["progress"])) == near(case["lambda"])


@pytest.mark.parametrize("case", PACING["confidence_minimizer"])
def test_confidence_minimizer_matches_the_reference(case):
    (got,) = weights("spl-bc", scores(case["confidence"]), xi0=case["xi"], m=case["m"], floor=0)
    assert got == near(case["weight"])


@pytest.mark.parametrize("case", PACING["loss_minimizers"])
@pytest.mark.parametrize(
    ("name", "key"),
    {
        "spl-hard": "hard",
        "spl-linear": "linear",
        "spl-log": "logarithmic",
        "spl-poly": "polynomial",
        "spl-continuous": "continuous",
    }.items(),
)
def test_loss_minimizers_match_the_reference(name, key, case):
    (got,) = weights(name, scores(loss=case["loss"]), lambda0=case["lambda"], floor=0)
    assert got == near(case[key])
    assert [weight > 0 for weight in got] == [weight > 0 for weight in case[key]]


def test_hard_mining_matches_the_reference():
    case = PACING["hard_mining"]
    assert weights("hard-mining", scores(loss=case["loss"])) == [case["weight"]]


@pytest.mark.parametrize("pair", DISCREPANCY["pairs"])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, "float64"), (torch.float32, "float32_from_logits")]
)
def test_discrepancies_match_the_reference(pair, dtype, tolerance):
    a, b = (torch.tensor(pair[key], dtype=torch.float64).logit().to(dtype) for key in "pq")
    limits = DISCREPANCY["tolerance"][tolerance]
    close = partial(pytest.approx, rel=limits["rtol"], abs=limits["atol"])
    for name in ("l1", "l2", "bce", "kl", "js"):
        assert DISCREPANCIES[name].function(a, b).item() == close(pair[name]), name
    focal = [
        DISCREPANCIES["focal"].function(a, b, **s).item() for s in DISCREPANCY["focal_settings"]
    ]
    assert focal == close(pair["focal"])


@pytest.mark.parametrize("name", ["l1", "l2", "bce", "focal", "kl", "js"])
def test_discrepancies_stay_finite_in_bfloat16(name):
    logits = torch.tensor([-200.0, -20.0, 0.0, 20.0, 200.0], dtype=torch.bfloat16)
    a, b = (side.clone().requires_grad_() for side in torch.meshgrid(logits, logits, indexing="ij"))
    values = DISCREPANCIES[name].function(a, b)
    values.sum().backward()
    assert (values >= 0).all()
    assert all(tensor.isfinite().all() for tensor in (values, a.grad, b.grad))


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("boxes", [0, 1, 9])
@pytest.mark.parametrize("progress", [0.0, 0.5, 1.0])
def test_every_strategy_gives_a_bounded_weight_per_peer_and_box(name, boxes, progress):
    strategy, generator = make_strategy(name), torch.Generator().manual_seed(boxes)
    peers = [made_up_scores(boxes, generator) for _ in range(strategy.exchange.peers)]
    got, _ = strategy.weigh(peers, progress, range(len(peers)))
    assert got.shape == (len(peers), boxes)
    assert ((got >= 0) & (got <= 1)).all()


def test_easy_samples_are_grades_zero_and_one():
    assert weights("easy-samples", scores(grade=[0, 1, 2, 3])) == [[1, 1, 0, 0]]


def test_cpl_bc_gives_each_peer_the_other_ones_weights():
    got = weights("cpl-bc", scores([0.9, 0.1]), scores([0.1, 1.0]), m=1)
    assert got == [near([0, 1]), near([0.9, 0])]


def test_cpl_discrepancy_damps_by_the_mean_over_admitted_boxes():
    own, other = [0.5, 0.5, 0.9], [0.6, 0.8, 0.1]
    got, _ = weights("cpl-discrepancy", scores(own), scores(other), xi0=0.3, m=1, discrepancy="l1")
    assert got == near([0.6 * math.exp(-0.1 / 0.2), 0.8 * math.exp(-0.3 / 0.2), 0])


def test_cpl_discrepancy_measures_the_other_peer_from_ones_own():
    def kl(p, q):
        return p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q))

    got, _ = weights(
        "cpl-discrepancy", scores([0.5, 0.1]), scores([0.9, 0.6]), xi0=0, m=1, discrepancy="kl"
    )
    first, second = kl(0.9, 0.5), kl(0.6, 0.1)
    assert got[0] == near(0.9 * math.exp(-2 * first / (first + second)))


@pytest.mark.parametrize("discrepancy", ["l1", "l2", "kl", "js"])
def test_peers_that_agree_are_not_damped(discrepancy):
    same = scores([0.85, 0.9, 1.0, 0.0])
    assert weights("cpl-discrepancy", same, same, discrepancy=discrepancy) == weights(
        "cpl-bc", same, same
    )


def test_random_order_shuffles_spl_bcs_weights_by_the_seed():
    peer = scores(torch.linspace(0, 1, 50).tolist())
    (paced,), (shuffled,) = weights("spl-bc", peer), weights("random-order", peer)
    assert shuffled != paced
    assert sorted(shuffled) == sorted(paced)
    assert [shuffled] == weights("random-order", peer) != weights("random-order", peer, seed=1)


def test_co_teaching_passes_on_the_small_losses():
    first, second = scores(loss=[0.1, 0.4, 0.2, 0.3]), scores(loss=[0.4, 0.1, 0.2, 0.3])
    assert weights("co-teaching", first, second) == [[1] * 4] * 2
    assert weights("co-teaching", first, second, progress=0.5, forget=0.5) == [
        [0, 1, 1, 0],
        [1, 0, 1, 0],
    ]


def test_a_vote_needs_two_of_three():
    peers = scores([1.0, 1.0]), scores([0.9, 0.1]), scores([0.1, 0.1])
    assert weights("cpl-vote", *peers, m=1, floor=0) == [near([0.9, 0])] * 3


def test_a_minimizer_that_works_in_place_leaves_the_scores_alone():
    peer = scores([0.2, 0.8])
    Strategy(lambda s, _: s.confidence.zero_()).weigh([peer], 0.0, [0])
    assert peer.confidence.tolist() == near([0.2, 0.8])


@pytest.mark.parametrize(
    ("strategy", "complaint"),
    [
        (Strategy(lambda s, _: s.confidence[:, None]), r"minimizer gave shape \(1, 1\)"),
        (Strategy(lambda s, _: s.confidence / s.confidence), "minimizer gave NaN"),
        (Strategy(lambda s, _: s.confidence * 2), r"outside \[0, 1\]"),
        (Strategy(lambda s, _: 1.0), "float, not a tensor"),
        (Strategy(minimizers.everything, exchange=lambda w, s: w), "needs `peers`"),
        (Strategy(minimizers.everything, exchange=Keep(peers=0)), "needs `peers`"),
        (Swap(), "not a Strategy"),
    ],
)
def test_a_rehearsal_finds_faults(strategy, complaint):
    with pytest.raises(StrategyError, match=complaint):
        rehearse(strategy)


def test_a_parameter_of_another_discrepancy_is_refused():
    with pytest.raises(ValueError, match="alpha: unknown key"):
        make_strategy("cpl-discrepancy", discrepancy="l2", alpha=0.5)


@pytest.mark.parametrize("name", ["spl-bc", "cpl-bc", "spl-hard", "spl-linear", "random-order"])
def test_the_floor_admits_half_where_the_papers_rule_admits_none(name):
    poor = scores([0.1, 0.4, 0.05, 0.2], loss=[0.8, 0.5, 0.9, 0.7])
    peers = [poor] * make_strategy(name).exchange.peers
    assert weights(name, *peers, floor=0)[0] == [0] * 4
    assert sorted(weights(name, *peers)[0]) == near([0, 0, 0.5 ** (1 / 3), 1])


def test_the_floor_leaves_a_rule_alone_that_admits_enough():
    good = scores([0.9, 0.95, 0.1])
    assert weights("spl-bc", good) == weights("spl-bc", good, floor=0)


def test_by_rank_the_threshold_is_the_share_left_out():
    ranked = scores([0.01, 0.04, 0.03, 0.02])
    assert weights("spl-bc", ranked, xi0=0.25, m=1, by_rank=True) == [near([0, 1, 0.75, 0.5])]


def test_a_strategy_that_keeps_state_is_refused():
    best = [0.0]

    def against_the_best_so_far(scores, _):
        best[0] = max(best[0], float(scores.confidence.mean()))
        return (scores.confidence / 2 / best[0]).clamp(max=1)

    with pytest.raises(StrategyError, match="Keep no state"):
        rehearse(Strategy(against_the_best_so_far))
    rehearse(
        Strategy(lambda scores, _: torch.tensor(np.random.rand(len(scores)) * random.random()))
    )

import numpy as np
import pytest
from scipy.special import expit, logit

from fbod.evaluation.calibrating import calibrated
from fbod.evaluation.metrics import MATCH, Matches


def matches(*clips):
    """Each clip is a count of detections, and the shift in its logits' true chances."""
    rng, parts = np.random.default_rng(0), []
    for number, (count, shift) in enumerate(clips):
        records = np.zeros(count, MATCH)
        records["clip"], records["score"] = number, expit(rng.uniform(-1, 6, count))
        true = rng.random(count) < expit(1.5 * logit(records["score"]) + shift)
        records["found_grade"] = true - 1
        parts.append(records)
    boxes = np.array([[[(part["found_grade"] == 0).sum(), 0, 0, 0]] for part in parts])
    return Matches(np.sort(np.concatenate(parts), order="score")[::-1], boxes)


def test_it_finds_the_true_chances_and_the_cut_with_the_best_f1():
    found = matches(*[(4000, -3)] * 5)
    calibration, threshold = calibrated([found])
    assert calibration == pytest.approx((1.5, -3), abs=0.15)
    assert threshold == pytest.approx(calibration.of(found.best_cut()), abs=0.06)


def test_one_crowded_clip_does_not_decide():
    usual = [(300, -3)] * 6
    alone, beside = (calibrated([matches(*usual, *more)])[0] for more in ([], [(30_000, 2)]))
    pooled = calibrated([matches((1800, -3), (30_000, 2), (30_000, 2))])[0]
    assert abs(beside.of(0.8) - alone.of(0.8)) < 0.15 < abs(pooled.of(0.8) - alone.of(0.8))


def test_a_handful_of_hits_calibrates_nothing():
    assert calibrated([matches((8, 0))]) is None


def test_with_no_false_detection_to_go_by_faint_scores_stay_below_the_cut():
    calibration, threshold = calibrated([matches((300, 30))])
    assert calibration.of(0.05) < threshold < calibration.of(0.9)

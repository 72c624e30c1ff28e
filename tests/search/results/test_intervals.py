"""Simulated studies, in which the truth is known, through the interval code that searches use."""

import numpy as np
import pytest
from scipy import stats

from search.results.comparisons import Comparison
from search.results.intervals import Interval, interval, over_seeds, resample_clips
from search.results.sentence import verdict_sentence

STUDIES = 1000
# Standard deviations of an entry's score: by seed, by clip, and by both at once.
NOISES = {
    "seeds": (1.0, 0.0, 0.0),
    "clips": (0.1, 4.0, 0.5),
    "both": (1.0, 2.0, 2.0),
    "interplay": (0.0, 0.0, 4.0),
}


def entry(rng, noise, seeds, clips, gain=0.0):
    """Return (clips, seeds) scores."""
    shapes = [(1, seeds), (clips, 1), (clips, seeds)]
    return gain + sum(
        sd * rng.standard_normal(shape) for sd, shape in zip(noise, shapes, strict=True)
    )


def compare(differences, family=1):
    clips = len(differences)
    return interval(differences.mean(0), resample_clips(clips) @ differences / clips, clips, family)


def false_alarm_rate(noise, seeds, clips, comparisons):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(STUDIES):
        first, *later = (entry(rng, noise, seeds, clips) for _ in range(comparisons + 1))
        alarms += any(compare(own - first, comparisons).verdict() != "unclear" for own in later)
    return alarms / STUDIES


def power(noise, seeds=5, clips=14):
    """The gain is three standard deviations of one seed's paired difference, clips included."""
    gain = 3 * np.sqrt(2 * (noise[0] ** 2 + (noise[1] ** 2 + noise[2] ** 2) / clips))
    rng = np.random.default_rng(1)
    studies = (
        entry(rng, noise, seeds, clips, gain) - entry(rng, noise, seeds, clips)
        for _ in range(STUDIES)
    )
    return np.mean([compare(differences).verdict() == "better" for differences in studies])


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("seeds", "clips", "comparisons"), [(5, 14, 1), (5, 14, 4), (2, 4, 1)])
def test_few_studies_without_a_difference_claim_one(noise, seeds, clips, comparisons):
    assert false_alarm_rate(NOISES[noise], seeds, clips, comparisons) <= 0.07


@pytest.mark.parametrize("noise", ["seeds", "both", "interplay"])
def test_a_difference_of_three_standard_deviations_is_found(noise):
    assert power(NOISES[noise]) >= 0.8


def test_without_clip_noise_it_is_the_paired_t_interval():
    by_seed = np.array([0.01, 0.03, -0.01, 0.04, 0.02])
    expected = stats.ttest_1samp(by_seed, 0).confidence_interval()
    got = compare(np.tile(by_seed, (10, 1)))
    assert (got.low, got.high) == pytest.approx(tuple(expected))
    assert over_seeds(list(by_seed)) == pytest.approx(got.high - got.mean)

    needed = 5 + got.more_seeds
    half_widths = [
        stats.t.ppf(0.975, n - 1) * by_seed.std(ddof=1) / np.sqrt(n) for n in (needed - 1, needed)
    ]
    assert half_widths[0] >= by_seed.mean() > half_widths[1]


def test_identical_entries_give_zero_and_unclear():
    got = compare(np.zeros((14, 5)))
    assert (got.mean, got.low, got.high, got.verdict(), got.more_seeds) == (
        0,
        0,
        0,
        "unclear",
        None,
    )


def test_a_difference_too_small_for_the_test_boxes_to_show_is_unclear():
    by_seed = np.array([-0.0020, -0.0021, -0.0019])
    few, many = (interval(by_seed, np.tile(by_seed, (9, 1)), 12, 1, n) for n in (400, 40_000))
    assert (few.verdict(), few.more_seeds, many.verdict()) == ("unclear", None, "worse")
    assert few.high - few.mean == pytest.approx(stats.beta.ppf(0.95, 1, 400), rel=0.01)


def test_no_number_of_seeds_overcomes_clip_noise():
    by_clip = np.array([0.3, -0.25] * 4)[:, None]
    got = compare(by_clip + np.array([0.0, 0.01, -0.01]))
    assert (got.verdict(), got.more_seeds) == ("unclear", None)


@pytest.mark.parametrize("shape", [(14, 1), (2, 5)])
def test_too_few_seeds_or_clips_give_no_interval(shape):
    got = compare(np.full(shape, 0.5))
    assert (got.mean, got.low, got.high, got.verdict()) == (0.5, None, None, "unclear")


def test_a_lower_fdr_is_better():
    got = compare(np.tile([-0.1, -0.11, -0.09], (5, 1)))
    assert (got.verdict(), got.verdict(lower_is_better=True), got.more_seeds) == (
        "worse",
        "better",
        0,
    )


def test_the_verdict_in_words():
    comparisons = [
        Comparison("good", "ap50", Interval(0.1, 0.05, 0.15, 0), seeds=5),
        Comparison("near", "ap50", Interval(0.1, -0.1, 0.3, 7), seeds=5),
        Comparison("near", "fdr", Interval(0.2, 0.1, 0.3, 0), seeds=5),
    ]
    assert verdict_sentence(comparisons, "ap50", "base", failed=[]) == (
        "On test ap50, good is better than base; no other entry clearly differs from base. "
        "About 7 more seeds might settle near. On fdr at equal recall, near is worse than base."
    )

"""Simulated studies, in which the truth is known, through the interval code that searches use."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.verdicts import DESIGNS, NOISES, false_verdicts, power
from search.config.sections import Search
from search.results.comparisons import Comparison
from search.results.intervals import Family, Interval, clip_repeats, dunnett, over_seeds
from search.results.looks import judged
from search.results.sentence import verdict_sentence


def compare(differences, boxes=np.inf):
    clips = len(differences)
    return Family(1, clips, boxes).intervals([clip_repeats(clips) @ differences / clips])[0]


@pytest.mark.parametrize(
    ("noise", "scales"), [("seeds", [1, 1, 4]), ("seeds", [4, 1, 1]), ("clips", [1, 1, 1])]
)
def test_few_studies_without_a_difference_claim_one_though_open_ones_get_more_seeds(noise, scales):
    assert false_verdicts(NOISES[noise], scales, 14, Search(), studies=300) <= 0.07


def test_a_difference_of_three_standard_deviations_is_found():
    assert power(NOISES["both"], *DESIGNS["default"], studies=100) >= 0.95


@pytest.mark.parametrize(("later", "seeds"), [(2, 3), (4, 3), (3, 12)])
def test_the_many_against_one_limit_is_scipys(later, seeds):
    first, *others = np.random.default_rng(0).normal(size=(later + 1, seeds))
    result = stats.dunnett(*others, control=first, rng=0)
    low, high = result.confidence_interval()
    limit = (high - low)[0] / (high + low)[0] * result.statistic[0]
    assert dunnett(later, (later + 1) * (seeds - 1), 0.05) == pytest.approx(limit, rel=0.01)


def test_entries_of_like_noise_share_it_and_a_wild_one_widens_no_other():
    scores = np.random.default_rng(3).normal(size=(5, 1, 4))
    gains, family = list(scores[1:] - scores[0]), Family(4)
    alone = [family.intervals([gain])[0] for gain in gains]
    together = family.intervals(gains)
    assert sum(each.high - each.low for each in together) < sum(e.high - e.low for e in alone)
    beside_a_wild_one = family.intervals([*gains[:3], 1000 * gains[3]])
    assert beside_a_wild_one[:3] == family.intervals(gains[:3])


def test_a_settled_entry_keeps_its_first_look_and_each_look_has_half_the_rate():
    values = {seed: np.array([0.1 + 0.01 * (seed % 3)]) for seed in range(1, 8)}
    part = {seed: values[seed] for seed in range(1, 6)}
    found = judged({"part": part}, Family(), Search()) | judged({"all": values}, Family(), Search())
    for label, seeds in (("part", 3), ("all", 7)):
        sample = [values[seed][0] for seed in range(1, seeds + 1)]
        expected = stats.ttest_1samp(sample, 0).confidence_interval(0.975)
        assert (found[label][0].low, found[label][1]) == (pytest.approx(expected.low), seeds)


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
    few, many = (compare(np.tile(by_seed, (12, 1)), n) for n in (400, 40_000))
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
        "On test ap50, good is better than base (+0.100 ± 0.050); no other entry clearly differs "
        "from base (the best, near: +0.100 ± 0.200). About 7 more seeds might settle near. "
        "On fdr at equal recall, near is worse than base (+0.200 ± 0.100)."
    )

from dataclasses import replace

import pytest
import torch

from strategies import Boxes, Findings, Scores, Strategy, StrategyError, make_strategy
from strategies.rehearsal import rehearse


def track(number, frames, x, speed=0.0, score=1.0, labelled=True, side=10.0):
    frames = torch.tensor(list(frames), dtype=torch.long)
    left, ones = x + speed * frames, torch.ones(len(frames))
    corners = torch.stack([left, 0 * left, left + side, 0 * left + side], 1)
    zeros = 0 * frames
    has_labels = ones.bool() & torch.as_tensor(labelled)
    return Boxes(
        corners, zeros, frames, zeros, score * ones, zeros + number, zeros - 1, ones < 0, has_labels
    )


def repaired(labels, found=None, other=None, predicted=None, belief=None, **parameters):
    labels = replace(labels, box_id=torch.arange(len(labels)))
    belief = torch.ones(len(labels)) if belief is None else belief
    located = torch.column_stack([(predicted or labels).corners, belief])
    scores = Scores(belief, belief, 0 * belief, locate=lambda: located)
    found = labels[:0] if found is None else found
    both = [found if other is None else other, found]
    findings = Findings(labels, labels[:0], [scores] * 2, 0.0, lambda: both)
    return make_strategy("cpl-repair", **parameters).relabelled(findings, 0)[0]


def new(boxes):
    return boxes[(boxes.box_id < 0) & ~boxes.ignored]


def random_boxes(count, generator):
    low, sides = (
        60 * torch.rand(count, 2, generator=generator),
        4 + 20 * torch.rand(count, 2, generator=generator),
    )
    clip, frame, tracks = torch.randint(3, (3, count), generator=generator)
    return replace(
        track(0, range(count), 0),
        corners=torch.cat([low, low + sides], 1),
        clip=clip,
        frame=frame,
        track=tracks,
        score=torch.rand(count, generator=generator),
    )


@pytest.mark.parametrize("seed", range(5))
def test_boxes_agree_with_a_slow_obvious_version(seed):
    generator = torch.Generator().manual_seed(seed)
    a, b = random_boxes(40, generator), random_boxes(30, generator)

    def near(i, j):
        side = max(a.sizes[i].max(), b.sizes[j].max())
        together = a.clip[i] == b.clip[j] and a.frame[i] == b.frame[j]
        return together and (a.centres[i] - b.centres[j]).norm() <= 0.8 * side

    slow = [max([0.0] + [float(b.score[j]) for j in range(30) if near(i, j)]) for i in range(40)]
    assert a.score_in(b, 0.8).tolist() == slow
    means = [float(a.score[a.track == own].mean()) for own in a.track]
    assert a.track_mean(a.score).tolist() == pytest.approx(means)
    a = replace(a, frame=torch.randperm(40, generator=generator))
    for i, smoothed in enumerate(a.smoothed(a.sizes, 2)):
        own = sorted((j for j in range(40) if a.track[j] == a.track[i]), key=lambda j: a.frame[j])
        around = own[max(0, own.index(i) - 2) : own.index(i) + 3]
        assert smoothed.tolist() == pytest.approx(a.sizes[around].mean(0).tolist())


def test_a_label_moves_only_where_the_peer_sees_an_object():
    labels, belief = (
        track(0, range(8), 20) + track(1, range(8), 60),
        torch.tensor([0.9] * 8 + [0.1] * 8),
    )
    predicted = track(0, range(8), 24) + track(1, range(8), 64)
    moved = repaired(labels, predicted=predicted, belief=belief)
    assert moved.centres[:, 0].tolist() == pytest.approx([29] * 8 + [65] * 8)
    assert torch.equal(repaired(labels, predicted=predicted, move=False).corners, labels.corners)


def test_a_label_that_is_about_right_stays_exactly_as_it_is():
    labels = track(0, range(8), 20)
    kept = repaired(labels, predicted=track(0, range(8), 20, side=13))
    assert torch.equal(kept.corners, labels.corners)


def test_a_faint_box_is_dropped_only_if_its_whole_track_is_faint():
    labels = track(0, range(8), 20) + track(1, range(8), 60)
    belief = torch.tensor([0.01] + [0.9] * 7 + [0.01] * 8)
    assert repaired(labels, belief=belief).ignored.tolist() == [False] * 8 + [True] * 8
    assert not repaired(labels, belief=belief, drop=False).ignored.any()


def test_a_gap_in_a_labelled_track_is_filled_if_both_peers_see_it():
    labels, found = track(0, [0, 1, 4, 5], 20), track(0, range(6), 20, score=0.9)
    assert new(repaired(labels, found)).frame.tolist() == [2, 3]
    assert not len(new(repaired(labels, found, other=found[:0])))
    assert not len(new(repaired(labels, found, add=False)))


def test_labelled_frames_rule_out_what_stands_still_but_not_what_flies():
    bird = track(0, range(30), 20)
    found = bird + track(1, range(6), 100) + track(2, range(6), 200, speed=8)
    assert set(new(repaired(bird, found)).track.tolist()) == {2}


def test_it_holds_back_where_most_tracks_are_contradicted():
    has_labels = torch.arange(6) == 0
    bird, unjudged = (
        track(0, range(6), 20, labelled=has_labels),
        track(1, range(10, 16), 50, labelled=False),
    )
    assert set(new(repaired(bird[:1], bird + unjudged)).track.tolist()) == {0, 1}
    clutter = [track(n, range(6), 100 * n, speed=8, labelled=has_labels) for n in (2, 3)]
    assert set(new(repaired(bird[:1], sum(clutter, bird + unjudged))).track.tolist()) == {0}


def test_what_may_be_another_object_in_a_newly_labelled_frame_is_ignored():
    sure, brief = track(0, range(6), 20, labelled=False), track(1, [5, 6], 80, labelled=False)
    boxes = repaired(sure[:0], sure + brief + track(2, [4], 120, score=0.2, labelled=False))
    assert boxes[boxes.ignored].frame.tolist() == [5]


@pytest.mark.parametrize(
    ("relabel", "cause"),
    [
        (lambda seen: seen.labels.corners, "must give Boxes"),
        (lambda seen: [seen.labels] * 2, "a list of 1"),
        (lambda seen: replace(seen.labels, corners=seen.labels.corners / 0), "not finite"),
        (lambda seen: replace(seen.labels, box_id=seen.labels.box_id + 99), "no label has"),
        (lambda seen: replace(seen.labels, ignored=True), "`ignored`"),
    ],
)
def test_a_faulty_relabel_is_named_in_rehearsal(relabel, cause):
    with pytest.raises(StrategyError, match=cause):
        rehearse(Strategy(relabel=relabel))

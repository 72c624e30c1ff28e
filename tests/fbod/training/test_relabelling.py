import logging
from dataclasses import replace

import numpy as np
import pytest
import torch

import fbod
from fbod.batching import stores
from fbod.batching.frameset import FrameSet
from fbod.batching.views import crops_around
from fbod.data.dataset import with_unlabelled
from fbod.data.label_noise import PLANTED, LabelNoise
from fbod.media.boxes import iou
from fbod.storage.cache import cache_files
from fbod.synthetic.dataset import Synthetic
from fbod.trained.export import export_onnx
from fbod.training import survey
from fbod.training.box_weights import BoxWeights
from fbod.training.checkpoint import resume_checkpoint, save_checkpoint
from fbod.training.data import TrainingData
from fbod.training.finishing import finished
from fbod.training.loader import BatchLoader
from fbod.training.painting import paint
from fbod.training.relabelling import findings_of, relabelled_loaders
from fbod.training.scoring import locate_boxes
from fbod.training.trainer import Trainer
from strategies import Strategy, StrategyError, Swap, make_strategy
from tests.conftest import TINY
from tests.fbod.training.test_training import CPU, NANO, RECIPE, final_weights, start, train_priors


@pytest.fixture(scope="module")
def longer():
    clips = {"train_clips": 3, "val_clips": 1, "test_clips": 3}
    return fbod.read_dataset(
        Synthetic(**clips, frames=30, size=(640, 512), wrong_labels=0).folder()
    )


def labels_of(frames):
    scores = torch.zeros(1, 2, len(frames.boxes))
    views = BoxWeights(Strategy(), frames, frames.grades).views(slice(None), scores, None)
    return findings_of([], frames, views, 0.0).labels


def loaders_for(frames, *by_peer):
    recipe = replace(RECIPE, augmentation="flip")
    return relabelled_loaders(
        BatchLoader(frames, recipe, NANO.meta_model().context, CPU), frames, by_peer
    )


def assert_crops_show_the_footage(frames):
    """Compare each box's crop with that part of its frame, straight from the video."""
    ids = np.arange(len(frames.boxes))
    views = crops_around(frames, ids, 64, NANO.meta_model().context)
    crops = views.pixels.cut(views.rows, views.origins, views.size, CPU)[:, 2].numpy()
    for box, crop, ((x, y),) in zip(ids[::3], crops[::3], views.origins[::3], strict=True):
        window = frames.box_windows[box]
        footage = frames.clips[frames.window_clips[window]].footage
        (image,) = footage.read([int(frames.window_frames[window])])
        assert np.array_equal(crop, image[y : y + 64, x : x + 64, ::-1].transpose(2, 0, 1))
    assert views.centred_boxes()[views.box_ids == ids[:, None]].all()


@pytest.mark.parametrize("patches", [False, True])
def test_boxes_added_to_unlabelled_frames_show_their_objects(longer, monkeypatch, patches):
    monkeypatch.setattr(stores, "SMALL_BYTES", 0 if patches else 2**40)
    truth = labels_of(FrameSet(longer.train, (640, 512)))
    frames = FrameSet(longer.labelled_only_in(5).train, (640, 512))
    added = replace(truth, box_id=0 * truth.box_id - 1)[truth.frame % 7 == 3]
    cached = {path for path in cache_files() if path.suffix == ".rgb"}
    first, second = loaders_for(frames, labels_of(frames) + added, labels_of(frames))
    assert (first.frames.store(64).sites is not None) == patches
    assert_crops_show_the_footage(first.frames)
    assert_crops_show_the_footage(second.frames)
    assert {path for path in cache_files() if path.suffix == ".rgb"} == cached
    assert len(second.frames.boxes) == len(frames.boxes)
    assert len(second.frames.ignored.boxes) > 0.8 * len(added)


def test_moved_boxes_keep_their_pixels_and_their_labels_weights(longer, monkeypatch):
    monkeypatch.setattr(stores, "SMALL_BYTES", 0)
    frames = FrameSet(longer.every(6).train, (640, 512))
    labels = labels_of(frames)
    (loader,) = loaders_for(
        frames, labels.moved(labels.centres + 1, labels.sizes)[labels.box_id % 2 == 1]
    )
    assert loader.frames.store(64) is frames.store(64)
    assert_crops_show_the_footage(loader.frames)
    named = torch.cat([slots.box_ids[batch.valid] for batch, slots in loader.epoch(0, 5)])
    assert (named % 2 == 1).all()


def test_a_frame_that_is_not_for_training_cannot_be_labelled(longer):
    clip = longer.train[0]
    left, held = clip.only(clip.frames[:10]), clip.only(clip.frames[20:])
    assert with_unlabelled([left], [])[0].unlabelled.tolist() == list(range(10, 30))
    frames = FrameSet(with_unlabelled([left], [held]), (640, 512))
    labels = labels_of(frames)
    with pytest.raises(StrategyError, match="not for training"):
        loaders_for(frames, replace(labels, frame=labels.frame + 20))


def test_the_survey_is_bounded_and_takes_the_labelled_frames(longer, monkeypatch):
    frames = FrameSet(longer.labelled_only_in(5).train, (640, 512))
    assert np.isin(survey.moments(frames), survey.moments(survey.survey_of(frames))).all()
    monkeypatch.setattr(survey, "STRETCH", 4)
    monkeypatch.setattr(survey, "MOST_FRAMES", 16)
    assert 12 < len(survey.survey_of(frames)) <= 16


def test_errors_along_tracks_last(longer):
    clip = longer.train[0]

    def changes(along_tracks):
        spoilt = LabelNoise(jitter=1, along_tracks=along_tracks).spoil(clip).boxes["corners"]
        shift = (spoilt - clip.boxes["corners"]).reshape(30, -1)
        return np.median(np.abs(np.diff(shift, axis=0)))

    assert changes(True) < changes(False) / 3
    false = LabelNoise(add=1, along_tracks=True).spoil(clip).boxes
    assert false["frame"][false["name"] == PLANTED].tolist() == clip.boxes["frame"].tolist()


def test_a_peers_own_boxes_are_nearer_the_truth_than_loose_labels(tiny_model, tiny_dataset):
    loose = FrameSet(
        [LabelNoise(jitter=1).spoil(clip) for clip in tiny_dataset.selection], TINY["size"]
    )
    truth = torch.tensor(np.concatenate([clip.boxes["corners"] for clip in tiny_dataset.selection]))
    (own,) = locate_boxes([fbod.load_model(tiny_model).runner(CPU)], loose, 64)
    before = iou(torch.tensor(loose.labels["corners"].copy()), truth).median()
    assert iou(own[:, :4], truth).median() > before + 0.15


def by_history(scores, _):
    return torch.cat([scores.history, scores.confidence[None]]).amax(0)


def with_detections(findings):
    return [findings.labels + own[own.score >= own.score.median()] for own in findings.detections]


@pytest.mark.parametrize(
    "strategy",
    [
        make_strategy("cpl-repair"),
        Strategy(by_history, exchange=Swap(), relabel=with_detections, rounds=2),
    ],
)
def test_relabelling_and_history_are_exact_after_a_resume(tiny_dataset, tmp_path, strategy):
    frames, recipe = (
        FrameSet(tiny_dataset.labelled_only_in(24).train, TINY["size"]),
        replace(RECIPE, epochs=4),
    )
    trainer = Trainer(frames, NANO, recipe, CPU)
    priors = train_priors(trainer, epochs=8)
    stage = start(trainer, priors, strategy, recipe)
    next(trainer.run(stage, recipe))
    save_checkpoint(tmp_path / "checkpoint", stage, 1)
    unbroken = final_weights(trainer, start(trainer, priors, strategy, recipe), recipe)

    fresh = Trainer(frames, NANO, recipe, CPU)
    stage = start(fresh, priors, strategy, recipe)
    resumed = final_weights(fresh, stage, recipe, resume_checkpoint(tmp_path / "checkpoint", stage))
    assert all(map(torch.equal, resumed, unbroken))
    assert stage.box_weights.history.shape == (2, 4, len(frames.boxes))


def test_learning_from_almost_nothing_is_said(tiny_dataset, caplog):
    for floor, said in ((0.5, False), (0, True)):
        with caplog.at_level(logging.WARNING, "fbod"):
            fbod.train(
                tiny_dataset,
                strategy=make_strategy("spl-bc", floor=floor),
                prior_epochs=1,
                epochs=1,
            )
        assert ("under 5% of the boxes" in caplog.text) == said


def test_a_painted_object_lies_at_the_middle_of_its_box():
    windows = torch.full((64, 5, 3, 64, 64), 128, dtype=torch.uint8)
    painted, boxes, shown = paint(windows, 20, np.random.default_rng(0))
    changed = (painted[:, 2].int() - 128).abs().amax(1) > 10
    assert torch.equal(changed.flatten(1).any(1), shown)
    assert 25 < shown.sum() < 55
    for mask, box in zip(changed[shown], boxes[shown], strict=True):
        places = mask.nonzero().flip(1) + 0.5
        assert (places.mean(0) - (box[:2] + box[2:]) / 2).abs().max() < (box[2] - box[0]) / 4


@pytest.mark.slow
def test_the_average_of_peers_is_kept_only_if_it_is_better(tiny_model, tiny_dataset, tmp_path):
    good = fbod.load_model(tiny_model)
    poor = fbod.train(tiny_dataset, epochs=4, batch_size=8)
    data = TrainingData(tiny_dataset, good.size)

    def chosen(model, other):
        pair = replace(model, peers=model.peers + other.peers)
        return finished(pair, data, model.matches(tiny_dataset.selection), "ap50")

    assert not chosen(good, good).averaged
    chosen(poor, good).save(tmp_path)
    averaged = fbod.load_model(tmp_path)
    windows = torch.randint(255, (1, 5, 3, 64, 96), dtype=torch.uint8)
    both = [averaged.runner(CPU, peer).predict(windows).logits for peer in (0, 1)]
    assert torch.allclose(averaged.runner(CPU).predict(windows).logits, sum(both) / 2)
    assert export_onnx(averaged, tmp_path / "both.onnx")[0] < 1e-3


def test_under_a_label_budget_the_pool_can_be_labelled_but_its_labels_are_out_of_reach(tiny_frames):
    part = tiny_frames.part(np.arange(0, len(tiny_frames), 4))
    labels = labels_of(part)
    assert labels.box_id.tolist() == part.box_numbers.tolist()
    next_frames = replace(labels, frame=labels.frame + 1, box_id=0 * labels.box_id - 1)
    (loader,) = loaders_for(part, labels + next_frames)
    assert len(loader.frames.boxes) == 2 * len(labels)
    assert_crops_show_the_footage(loader.frames)
    assert set(loader.sources.tolist()) == {-1, *range(len(labels))}

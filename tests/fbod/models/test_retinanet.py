"""RetinaNet against torchvision's own, and its pretrained backbone."""

from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torchvision.models.detection import _utils, retinanet
from torchvision.ops import box_iou, sigmoid_focal_loss

import fbod
from fbod.media.boxes import centres, sizes
from fbod.models import Targets, anchors
from fbod.training.trainer import Trainer
from search.config.sections import Data
from search.store.data import SearchData
from search.store.folder import SearchFolder
from search.worker.resources import TrialResources
from search.worker.state import SearchContext, WorkerState
from strategies import make_strategy
from tests.conftest import SMALL_RETINANET

CLASSES = 3


@pytest.fixture(scope="module")
def case():
    detector = SMALL_RETINANET.build(classes=CLASSES)
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        prediction = detector(torch.randn(2, 3, 96, 128, generator=generator))
    boxes = torch.tensor([[3, 5, 25, 22], [60, 10, 125, 70], [30, 70, 35, 74], [0, 0, 0, 0]]) + 0.3
    valid = torch.tensor([[True, True, True, False], [False] * 4])  # the second shows nothing
    targets = Targets(boxes.expand(2, 4, 4), valid, 70, torch.tensor([2, 0, 1, 0]).expand(2, 4))
    logits = torch.randn(prediction.logits.shape, generator=generator).requires_grad_()
    return detector, prediction._replace(logits=logits), targets


def test_anchors_have_torchvisions_shapes():
    theirs = torch.cat(retinanet._default_anchorgen().cell_anchors)
    ours = anchors.anchors_on([torch.zeros(1, 1)] * 5, anchors.anchor_shapes(4))
    assert sizes(ours).numpy() == pytest.approx(sizes(theirs).numpy(), abs=2.5)  # they round
    assert centres(ours)[::9, 0].tolist() == pytest.approx([4, 8, 16, 32, 64])


def test_the_loss_is_what_torchvisions_matcher_and_coder_give(case):
    detector, prediction, targets = case
    grid, coder = anchors.anchors_on(prediction.hidden, detector.shapes), _utils.BoxCoder((1,) * 4)
    boxes, classes = targets.boxes[0, :3], targets.classes[0, :3]
    owner = _utils.Matcher(0.5, 0.4, allow_low_quality_matches=True)(box_iou(boxes, grid))
    positive, wanted = owner >= 0, torch.zeros_like(prediction.logits)
    wanted[0, positive, classes[owner[positive]]] = 1
    focal = sigmoid_focal_loss(prediction.logits, wanted)
    offsets = [
        coder.encode_single(each, grid[positive])
        for each in (prediction.boxes[0, positive], boxes[owner[positive]])
    ]
    total = focal[0, owner != -2].sum() + focal[1].sum() + (offsets[0] - offsets[1]).abs().sum()
    ours = detector.loss(prediction, targets, torch.ones(2, 4))
    assert ours.item() == pytest.approx((total / positive.sum()).item(), rel=1e-5)


def test_confidence_and_weight_belong_to_a_boxs_own_anchors(case):
    detector, prediction, targets = case
    overlap = box_iou(targets.boxes[0, :3], anchors.anchors_on(prediction.hidden, detector.shapes))
    own = (overlap >= 0.5) | (overlap == overlap.amax(1, keepdim=True))
    assert overlap[2].max() < 0.5
    expected = [prediction.logits[0, own[n], targets.classes[0, n]].max().item() for n in range(3)]
    confidence = detector.score(prediction, targets)[0][0, :3]
    assert confidence.logit().tolist() == pytest.approx(expected, abs=1e-4)

    def gradient(weights):
        loss = detector.loss(prediction, targets, torch.tensor(weights).expand(2, 4))
        return torch.autograd.grad(loss, prediction.logits)[0][0]

    full, without = gradient([1.0] * 4), gradient([1.0, 0.0, 1.0, 1.0])
    assert (without[own[1]] == 0).all()
    assert torch.equal(full[~own[1]], without[~own[1]])


def test_a_file_of_weights_is_loaded_and_its_early_layers_never_change(tiny_frames, tmp_path):
    weights = timm.create_model(SMALL_RETINANET.options["backbone"]).state_dict()
    weights = {name: value + 0.01 * value.is_floating_point() for name, value in weights.items()}
    save_file(weights, file := tmp_path / "backbone.safetensors")
    model = fbod.ModelSpec("retinanet", SMALL_RETINANET.options | {"weights": str(file)})
    recipe = replace(model.meta_model().recipe, lr=0.01)
    trainer = Trainer(tiny_frames.part(np.arange(4)), model, recipe, torch.device("cpu"))
    list(trainer.run(stage := trainer.prior_stage(1, 0, 0), recipe))
    trained = stage.peers[0].detector.backbone.network.state_dict()
    changed = {
        name for name, value in trained.items() if not np.allclose(value, weights[name], 0, 1e-8)
    }
    assert {name.split(".")[0] for name in changed} == {"layer2", "layer3", "layer4"}
    assert not any("running" in name for name in changed)

    fbod.TrainedModel(model, (96, 64), [stage.peers[0].weights()]).save(tmp_path / "model")
    file.unlink()  # a trained model needs neither the file nor a download
    assert fbod.load_model(tmp_path / "model").model == model
    file.write_text("not weights")
    with pytest.raises(fbod.InputError, match=r"backbone\.safetensors: not weights of"):
        model.build().pretrain()


@pytest.mark.parametrize("name", ["resnet19", "local-dir:/tmp"])
def test_a_backbone_must_be_one_of_timms_own(name):
    with pytest.raises(fbod.InputError, match="timm has no network"):
        fbod.ModelSpec("retinanet", {"backbone": name}).meta_model()


@pytest.mark.slow
def test_it_learns_under_a_pacing_strategy(tiny_dataset):
    training = {"optimizer": "adamw", "lr": 3e-3, "lr_schedule": "cosine", "batch_size": 8}
    strategy = make_strategy("spl-bc", xi0=0.2)
    model = fbod.train(
        tiny_dataset, SMALL_RETINANET, strategy, prior_epochs=12, epochs=6, **training
    )
    assert model.evaluate(tiny_dataset.train)["ap50"] > 0.3


def test_a_trial_that_was_planned_before_its_weights_moved_finds_them(tiny_folder, tmp_path):
    weights = timm.create_model(SMALL_RETINANET.options["backbone"]).state_dict()
    save_file(weights, moved := tmp_path / "renamed.safetensors")
    options = SMALL_RETINANET.options | {"weights": str(tmp_path / "gone/backbone.safetensors")}
    data, share = SearchData.read(Data(tiny_folder)), TrialResources(cpus=1, gpus=0, slots=1)
    state = WorkerState(
        SearchContext(
            SearchFolder(tmp_path), {"priors": data}, [], [moved], "standard", "ap50", share, 300
        )
    )
    trainer = state.trainer(
        fbod.ModelSpec("retinanet", options), SMALL_RETINANET.meta_model().recipe
    )
    loaded = trainer.prior_stage(1, 0, 0).peers[0].detector.backbone.network.state_dict()
    assert all(torch.equal(value, weights[name]) for name, value in loaded.items())

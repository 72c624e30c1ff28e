"""Python's interface takes and refuses what the experiment file does, and names stay as typed."""

from dataclasses import replace

import pytest
import torch
from torch import nn

import fbod
from fbod.labels.formats.yolo_exports import _parsed
from fbod.models import MODELS, HeatMapDetector
from search.config.experiment import load_experiment
from search.store.jobs import Trial
from strategies import Strategy, Swap, make_strategy
from strategies.registry import STRATEGIES, Registered
from tests.conftest import shown
from tests.label_writers import put


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides, data="{synthetic: {}}"):
        put(tmp_path / "a.yaml", f"data: {data}\n{text}")
        return load_experiment(tmp_path / "a.yaml", overrides)

    return load


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("augmentation", "none"),
        ("lr_schedule", "constant"),
        ("optimizer", "rmsprop"),
        ("lr", -1),
        ("epochs", 0),
        ("epochs", True),
        ("crop", 50),
        ("epoch", 3),
    ],
)
def test_train_refuses_a_setting_in_the_files_words(load, tiny_dataset, key, value):
    with pytest.raises(fbod.InputError) as in_python:
        fbod.train(tiny_dataset, **{"epochs": 1, key: value})
    with pytest.raises(fbod.InputError) as in_the_file:
        load(f"training: {{{key}: {value}}}")
    assert str(in_the_file.value).endswith(f"training.{in_python.value}")


def test_letter_case_is_free_in_python_too(tiny_dataset):
    def trained(optimizer):
        return fbod.train(tiny_dataset, "FBOD-Nano", epochs=1, optimizer=optimizer).identity()

    assert trained("SGD") == trained("sgd") != trained("adamw")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda data: make_strategy("cpl-bc", xi0=80), "xi0: should be less than or equal to 1"),
        (lambda data: make_strategy("cpl-discrepancy", alpha=2), "alpha: should be less"),
        (lambda data: make_strategy("cpl-bc", xio=0.5), "Did you mean 'xi0'"),
        (lambda data: fbod.ModelSpec("fbod-nano", {"width": 1}).build(), "width: should be"),
        (lambda data: fbod.train(data, prior="hard", epochs=1), "prior: unknown value"),
        (lambda data: fbod.train(data, size=(100, 64), epochs=1), "size: should be a multiple"),
        (lambda data: fbod.train(data, strategy="cpl-bc"), "not a Strategy"),
        (lambda data: fbod.read_dataset(data.path, first_frame=2), "first_frame: should be 0 or 1"),
        (lambda data: fbod.read_dataset(data.path, formats="voc"), "Did you mean 'format'"),
        (lambda data: data.every(0), "step: should be greater"),
    ],
)
def test_other_calls_are_checked_too(tiny_dataset, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(tiny_dataset)


def test_one_class_may_be_named_without_a_list(tiny_folder):
    assert fbod.read_dataset(tiny_folder, classes="bird", format="FBD-SV").names == ["bird"]


@pytest.mark.parametrize("name", ["1.10", "007", "1e3", "0x1F", "1_000", "true", "2027-01-05"])
def test_a_name_that_looks_like_a_number_stays_as_typed(load, name):
    experiment = load(
        f"name: {name}\nstrategies: [{{name: spl-bc, label: {name}}}]",
        f"strategies.{name}.m=2",
        data=f"{{synthetic: {{}}, classes: [{name}]}}",
    )
    (entry,) = experiment.entries
    assert (experiment.name, entry.label, experiment.data.classes) == (name, name, [name])
    assert entry.space["m"].values == [2]


def test_so_does_a_yolo_class():
    assert _parsed("names: [007, 1.10]") == {"names": ["007", "1.10"]}


class Layers(HeatMapDetector):
    stride = 1

    def __init__(self, widths: list[int] = [4], kernel: tuple[int, int] = (1, 1), reach: int = 2):  # noqa: B006
        super().__init__()
        self.reach, self.given = reach, (widths, kernel)
        self.layer = nn.Conv2d(self.input_channels, 5, 1)

    def maps(self, inputs):
        return self.layer(inputs)


@pytest.fixture
def layers(monkeypatch):
    monkeypatch.setitem(MODELS, "layers", Registered("layers", Layers, 0))


@pytest.mark.parametrize(
    ("written", "meant"), [("[8, 16]", [[8, 16]]), ("[[8], [8, 16]]", [[8], [8, 16]])]
)
def test_a_model_option_may_be_a_list(load, layers, written, meant):
    settings = load(f"model: {{name: layers, widths: {written}, kernel: [3, 1]}}").corners["spl-bc"]
    assert sorted(each.model.build().given for each in settings) == [(w, (3, 1)) for w in meant]


def test_a_reach_beyond_the_window_is_refused(load, layers):
    with pytest.raises(fbod.InputError, match="reach of 3"):
        load("model: {name: layers, reach: 3}")


@pytest.mark.parametrize("reach", [0, 1, 2])
def test_every_other_reach_centres_on_the_labelled_frame(layers, tiny_frames, reach):
    detector = fbod.ModelSpec("layers", {"reach": reach}).build()
    middle = shown(tiny_frames, [4], detector.context._replace(reach=0))[:, 0]
    inputs = detector.encode(shown(tiny_frames, [4], detector.context))
    torch.testing.assert_close(inputs[:, :3], middle / 255)
    assert detector(inputs).logits.shape == (1, 64, 96)


def test_under_a_label_budget_an_exchange_alone_counts_as_pacing(load, monkeypatch):
    only_exchange = Registered("swaps", lambda: Strategy(exchange=Swap()), 0)
    monkeypatch.setitem(STRATEGIES, "swaps", only_exchange)
    (setting,) = load("labelling: {}\nstrategies: [swaps]").settings
    plain = replace(setting, strategy="all-samples")
    plans = [Trial.of(0, "", "search", 0, s).plan_of_a_cycle(True) for s in (setting, plain)]
    assert [len(plan.priors) for plan in plans] == [2, 0], "without priors, nothing is weighed"

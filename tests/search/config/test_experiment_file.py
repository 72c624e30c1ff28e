import pytest

from fbod import InputError
from search.config.experiment import load_experiment
from search.config.space import Choice, Range
from tests.conftest import ROOT

DATA = "data: {synthetic: {}}\n"


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        path = tmp_path / "birds.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_experiment(path, overrides)

    return load


def entry(body):
    return f"{DATA}strategies:\n  - name: cpl-bc\n    {body}\n"


def test_only_data_is_required_and_defaults_suit_the_model(load):
    assert load(DATA).name == "birds"
    (setting,) = load(DATA + "model: fbod-net").corners["cpl-bc"]
    recipe = setting.recipe
    assert (recipe.prior_epochs, recipe.epochs, recipe.batch_size, recipe.lr) == (50, 100, 8, 1e-3)
    assert setting.parameters == {
        "xi0": 0.8,
        "e1": 0.1,
        "e2": 0.9,
        "m": 3,
        "r": 1,
        "floor": 0.5,
        "by_rank": False,
    }


def test_scalars_lists_and_ranges(load):
    text = entry("xi0: {low: 0.5, high: 0.9}\n    m: [1, 2]\n    training: {lr: 1e-3}")
    (got,) = load(text + "training: {lr: 0.1, epochs: {low: 2, high: 8, step: 2}}").entries
    assert got.space == {
        "xi0": Range(0.5, 0.9),
        "m": Choice([1, 2]),
        "training.lr": Choice([0.001]),
        "training.epochs": Range(2, 8, step=2),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA + "trainig: {}", r":2: trainig: unknown key. Did you mean 'training'\?"),
        (DATA + "search:\n  trails: 3", r":3: search.trails: .*Did you mean 'trials'"),
        (DATA + "strategies: [cpl_bc]", r":2: .*Did you mean 'cpl-bc'"),
        (DATA + "model: fbod-tiny", r":2: model: unknown model"),
        (DATA + "training: {lr: 0}", r":2: training.lr: should be greater than 0, but is 0"),
        (DATA + "training: {epochs: 2.5}", "valid integer"),
        (DATA + "training: {epochs: true}", "should be a number"),
        (DATA + "training: {lr: .nan}", "finite"),
        (DATA + "training: {crop: {low: 32, high: 128}}", "holds 33"),
        (DATA + "search: {metric: fdr}", "needs one of ap50"),
        (DATA + "search: {time_budget: soon}", "30m"),
        (DATA + "strategies: [spl-bc, spl-bc]", "give one a `label`"),
        (DATA + "strategies: []", "list from 1"),
        (DATA + "name: ../up", "without a slash"),
        (DATA + "plugins: [absent.py]", r":2: .*absent.py: cannot be read"),
        (DATA + DATA, ":2: bad YAML: found duplicate key"),
        (DATA + "training:\n\tlr: 1", ":3: bad YAML"),
        (entry("xi: 0.5"), r":4: strategies.0.xi: .*Did you mean 'xi0'"),
        (entry("xi0: {low: 0.9, high: 0.5}"), r":4: .*`low` \(0.9\) is above"),
        (entry("xi0: {low: 0.5, high: 1.5}"), r":4: .*less than or equal to 1"),
        (entry("xi0: {low: 0, high: 1, log: true}"), "must start above 0"),
        (entry("xi0: {low: 0.5}"), "both `low` and `high`"),
        (entry("m: []"), "empty"),
        (entry("e1: {low: 0.9, high: 1}"), r":3: .*e1 \(.*\) must be below e2"),
        (entry("prior: {low: all, high: easy}"), "only a number"),
        (entry("xi0: {low: 0, high: 1}") + "search: {sampler: grid}", "a grid needs"),
        (
            DATA + "strategies: [{name: cpl-discrepancy, discrepancy: l2, alpha: 0.5}]",
            "alpha: unknown",
        ),
        ("data:\n  path: nowhere", r":2: data.path: .*nowhere is not a folder"),
        ("data: {path: ., size: [100, 64]}", "multiple of 32"),
        ("", "data: give either `path`"),
        ("- data", "expected keys"),
        (b"name: caf\x81\x00", "not text"),
        ("a: " + "[" * 1000 + "]" * 1000, "nested too deeply"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "expands",
        ),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_fault_is_named_with_its_file_and_line(load, text, message):
    with pytest.raises(InputError, match=message) as caught:
        load(text)
    assert "birds.yaml" in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_with_the_papers_capitals(load, encoding):
    text = entry("m: [1, 2]") + "search: {metric: ap50}"
    typed = text.replace("\n", "\r\n\r\n").replace("cpl-bc", "CPL-BC").replace("ap50", "AP50")
    assert load(typed.encode(encoding)) == load(text)


def test_an_accent_in_windows_own_encoding(load):
    assert load(f"name: café\n{DATA}".encode("cp1252")).name == "café"


def test_set_reaches_sections_and_entries(load):
    text = DATA + "model: fbod-nano\nstrategies: [spl-bc, cpl-bc]"
    got = load(text, "strategies.cpl-bc.m=[1, 2]", "model.width=4", "search.time_budget=2h")
    assert got.entries[1].space["m"] == Choice([1, 2])
    assert got.entries[0].space["model.width"] == Choice([4])
    assert got.search.time_budget == 7200
    with pytest.raises(InputError, match=r"--set: training\.epoch: .*'epochs'"):
        load(text, "training.epoch=3")


def test_paths_follow_the_file_but_set_follows_the_working_directory(load, tmp_path, monkeypatch):
    for folder in ("clips", "elsewhere/clips"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert load("data: {path: clips}").data.path == tmp_path / "clips"
    assert load(DATA, "data.path=clips").data.path == tmp_path / "elsewhere/clips"


@pytest.mark.parametrize(
    "path", [ROOT / "experiments.yaml", *ROOT.glob("examples/*.yaml")], ids=lambda p: p.name
)
def test_the_shipped_files_are_valid(path, tmp_path):
    assert len(load_experiment(path, [f"data.path={tmp_path}"]).entries) > 1

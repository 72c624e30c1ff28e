"""Plug-ins, from the code in the docs to Ray's workers."""

import os
import re

import numpy as np
import pytest

from tests.conftest import ROOT
from tests.searching import command, confidences, fresh_command, rows, summary, write_experiment

pytestmark = pytest.mark.slow
PAGE = (ROOT / "docs" / "plugins.md").read_text()
SIGMOID, FORGETTING, CORRECTOR, DISCREPANCY, MODEL, DETECTOR = re.findall(
    r"```python\n(.*?)```", PAGE, re.DOTALL
)
FAULTY = """
import os, torch
from strategies import Strategy, register

def in_training(scores):
    return len(scores) > 64

@register("raises")
def raises():
    return Strategy(lambda s, _: s.confidence * (1 // (not in_training(s))))

@register("dies-once")
def dies_once(mark: str):
    def minimizer(scores, _):
        if in_training(scores) and not os.path.exists(mark):
            open(mark, "w").close()
            os._exit(1)
        return torch.ones(len(scores))
    return Strategy(minimizer)
"""
INSTALLED = """
from strategies import Strategy, register

@register("halves")
def halves():
    return Strategy(lambda scores, _: scores.confidence * 0 + 0.5)
"""


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder, site = tmp_path_factory.mktemp("plugins"), tmp_path_factory.mktemp("site")
    (site / "my_package.py").write_text(INSTALLED)
    (site / "mine-1.dist-info").mkdir()
    (site / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (site / "mine-1.dist-info/entry_points.txt").write_text(
        "[fbod_search.strategies]\nmine = my_package\n"
    )
    # Files named as our packages are, in the working directory, must hide nothing.
    plugins = {
        "strategies.py": SIGMOID,
        "search.py": DISCREPANCY,
        "fbod.py": MODEL,
        "faulty.py": FAULTY,
    }
    for name, source in plugins.items():
        (folder / name).write_text(source)
    entries = [
        {"name": "cpl-sigmoid", "sharpness": [2, 20]},
        {"name": "cpl-discrepancy", "discrepancy": "power", "p": 1.5, "xi0": 0.1},
        "halves",
        "cpl-vote",
        "raises",
        {"name": "dies-once", "mark": str(folder / "died")},
    ]
    sections = {"model": "three-layers", "plugins": list(plugins), "search": {"seeds": 0}}
    file = write_experiment(folder, strategies=entries, **sections)
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": path}}
    fresh_command(file, **options)
    return file, folder / "runs/quick", options


def test_plug_ins_run_in_the_workers_with_searched_parameters(searched):
    output = searched[1]
    assert sorted(float(row["sharpness"]) for row in rows(output, label="cpl-sigmoid")) == [2, 20]
    for row in rows(output, label="cpl-sigmoid"):
        table = confidences(output, row)
        margin = table["confidence"][:, ::-1] - 0.8 * (1 - table["epoch"] / 4)
        assert table["weight"] == pytest.approx(
            1 / (1 + np.exp(-float(row["sharpness"]) * margin)), abs=1e-5
        )
    assert (confidences(output, *rows(output, label="halves"))["weight"] == 0.5).all()
    assert confidences(output, *rows(output, label="cpl-vote"))["weight"].shape[1] == 3
    assert rows(output, discrepancy="power", p="1.5", status="complete")


def test_a_failing_trial_is_recorded_and_a_dead_workers_trial_is_retried(searched):
    file, output, _ = searched
    (failed,) = rows(output, status="failed")
    assert re.match(r"ZeroDivisionError.*faulty\.py:10", failed["error"])
    assert (file.parent / "died").exists()
    assert rows(output, label="dies-once", status="complete")


def test_without_seeds_there_is_a_tested_winner_but_no_verdict(searched):
    found = summary(searched[1])
    assert 0 <= found["best"]["test"]["ap50"] <= 1
    assert {(c["low"], c["high"], c["verdict"]) for c in found["comparisons"]} == {
        (None, None, "unclear"),
        (None, None, "failed"),
    }


def test_a_plug_ins_model_loads_only_with_its_file(searched, tiny_folder):
    file, output, _ = searched
    assert "--plugin" in command("evaluate", output / "best", tiny_folder, status=2).stderr
    assert (
        "ap50"
        in command(
            "evaluate", output / "best", tiny_folder, "--plugin", file.parent / "fbod.py"
        ).stdout
    )


def test_strategies_lists_a_plug_ins_parameters(searched):
    listed = fresh_command("strategies", "strategies.py", **searched[2]).stdout
    assert re.search(
        r"cpl-sigmoid +Co-paced learning with a soft threshold.\s+xi0=0.8  sharpness=10.0", listed
    )


def test_an_edited_plug_in_never_reuses_old_results(searched):
    file, _, options = searched
    (file.parent / "strategies.py").write_text(SIGMOID.replace("1 - progress", "1 - progress**2"))
    try:
        assert "the code of cpl-sigmoid" in fresh_command(file, status=2, **options).stderr
    finally:
        (file.parent / "strategies.py").write_text(SIGMOID)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            ("torch.sigmoid", "torch.exp"),
            r"cpl-sigmoid fails when tried: its minimizer .* outside \[0, 1\]",
        ),
        (("scores.confidence", "scores.confidenze"), r"cpl-sigmoid .*AttributeError.*mine\.py:\d+"),
        (("import torch", "import torch torch"), r"mine\.py: cannot be loaded: SyntaxError"),
    ],
)
def test_a_faulty_plug_in_is_named_before_any_training(tmp_path, edit, message):
    (tmp_path / "mine.py").write_text(SIGMOID.replace(*edit))
    file = write_experiment(tmp_path, strategies=["cpl-sigmoid"], plugins=["mine.py"])
    assert re.search(message, command(file, status=2, cwd=tmp_path).stderr)
    assert not (tmp_path / "runs").exists()


def test_the_docs_curriculum_corrector_and_whole_detector_learn(tmp_path):
    plugins = {"forgetting.py": FORGETTING, "corrector.py": CORRECTOR, "grid.py": DETECTOR}
    for name, source in plugins.items():
        (tmp_path / name).write_text(source)
    sections = {"model": "grid", "plugins": list(plugins), "search": {"seeds": 0}}
    entries, training = ["forgetting", "box-corrector"], {"steps": 450, "batch_size": 8}
    file = write_experiment(tmp_path, strategies=entries, training=training, **sections)
    command(file, "--output", output := tmp_path / "search")
    forgetting, corrector = rows(output)
    assert min(float(forgetting["recall"]), float(corrector["recall"])) > 0.2
    assert 0.5 in confidences(output, forgetting)["weight"]
    assert len(list((output / "relabelled" / corrector["trial"]).glob("*.arrow"))) == 6

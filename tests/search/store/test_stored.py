"""What earlier releases stored must open, whole, wherever it now lies."""

import json

import pytest
from mlflow import MlflowClient

import fbod
from fbod.storage.formats import FORMAT_VERSION
from search.store.folder import SearchFolder
from search.tracking.database import database_uri
from tests.searching import METRICS, command, rows, stored_search, summary


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return stored_search(request.param, tmp_path)


def test_its_model_report_and_runs_open(stored, cli):
    figures = json.loads(cli("evaluate", stored / "best", stored.parent / "footage", "--json").out)
    expected = summary(stored)["best"]["test"]
    assert {name: figures[name] for name in METRICS} == pytest.approx(expected, abs=0.02)
    assert any(len(f.boxes) for f in fbod.load_model(stored / "best").detect("footage/videos/test"))

    before = rows(stored)
    cli("report", stored)
    assert [row | old for row, old in zip(rows(stored), before, strict=False)] == rows(stored)
    client = MlflowClient(database_uri(SearchFolder(stored)))
    assert all(client.list_artifacts(row["run_id"]) for row in before)


@pytest.mark.slow
def test_it_resumes_from_its_checkpoint_and_extends_and_keeps_all_it_had(stored):
    before, files = (
        rows(stored),
        [
            p
            for p in stored.glob("[pt]*/*/*")
            if not p.name.startswith(("checkpoint", "cycle-", "stall"))
        ],
    )
    last = SearchFolder(stored).curve(f"trials/{before[-1]['trial']}")
    version = json.loads((stored / "search.json").read_text())["format_version"]
    keep = ["--set", "search.keep=all"] if version > 1 else []
    priors = set(stored.glob("priors/*"))
    command(
        stored.parent / "experiment.yaml", "--output", stored, "--set", "search.trials=3", *keep
    )
    after = rows(stored)
    assert after[: len(before) - 1] == [
        row | old for row, old in zip(after, before[:-1], strict=False)
    ]
    assert SearchFolder(stored).curve(f"trials/{before[-1]['trial']}")[: len(last)] == last
    resumed = after[len(before) - 1]
    assert float(resumed["ap50"]) == pytest.approx(float(before[-1]["ap50"]), abs=0.05)
    assert len(rows(stored, stage="search")) == 4
    assert set(stored.glob("priors/*")) == priors
    assert all(path.exists() for path in files)
    assert version >= 4 or fbod.load_model(stored / "best").calibration is None


def test_a_newer_format_is_refused(stored, cli):
    for path in (stored / "search.json", stored / "best/model.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    for arguments in (
        ("report", stored),
        ("ui", stored),
        ("experiment.yaml", "--output", stored),
        ("evaluate", stored / "best", "footage"),
    ):
        assert "Upgrade fbod-search" in cli(*arguments, status=2).err

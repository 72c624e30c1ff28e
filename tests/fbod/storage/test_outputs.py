"""No command destroys what it did not write, or replaces an output with a poorer one."""

import os
import shutil

import pytest

import fbod
from fbod.batching.frameset import FrameSet
from fbod.storage.cache import cache_folder
from fbod.storage.formats import read_json
from tests.searching import cut_short, rows, stored_search


@pytest.fixture
def commands(tiny_model, tiny_folder):
    """By the name of an output: the command that writes it."""
    videos = tiny_folder / "videos/test"
    blur = ["blur", tiny_model, tiny_folder, "--output", ".", "--apply", videos]
    pool = [videos, "--include-labelled", "--count", 2]
    return {
        "sheet.jpg": ["inspect", tiny_folder, "--sheet", "sheet.jpg"],
        "a.onnx": ["export", tiny_model, "--output", "a.onnx"],
        "next.csv": ["select", tiny_model, *pool, "--output", "next.csv"],
        "found.csv": ["detect", tiny_model, videos, "--output", "found.csv"],
        "a.json": ["detect", tiny_model, videos, "--output", "b.csv", "--coco", "a.json"],
    } | dict.fromkeys(["filter.json", "blur.html", "blurred.csv"], blur)


@pytest.mark.parametrize(
    "name",
    [
        "sheet.jpg",
        "a.onnx",
        "next.csv",
        "found.csv",
        "a.json",
        "filter.json",
        "blur.html",
        "blurred.csv",
    ],
)
def test_only_an_unchanged_output_is_replaced(cli, commands, tmp_path, name):
    def is_refused_and_kept():
        before = (tmp_path / name).read_bytes()
        assert name in cli(*commands[name], status=2).err
        return (tmp_path / name).read_bytes() == before

    (tmp_path / name).write_text("mine")
    assert is_refused_and_kept()
    (tmp_path / name).unlink()
    for _ in range(2):
        cli(*commands[name])
    with (tmp_path / name).open("a") as file:
        file.write("checked by me\n")
    assert is_refused_and_kept()


def test_saving_a_model_spares_another_programs_model_json(tiny_model, tmp_path):
    (tmp_path / "model.json").write_text('{"format": "layers-model"}')
    with pytest.raises(fbod.InputError, match="not from fbod-search"):
        fbod.load_model(tiny_model).save(tmp_path)
    assert os.listdir(tmp_path) == ["model.json"]  # noqa: PTH208


def test_clearing_the_cache_deletes_only_decoded_frames(cli, tiny_dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("FBOD_SEARCH_CACHE", str(tmp_path))
    ours = FrameSet(tiny_dataset.test, (96, 64)).stores.whole.pixels.paths[0]
    theirs = [cache_folder() / "frames" / name for name in ("scan.rgb", ".scan.rgb.1.part")]
    for path in theirs:
        path.write_text("mine")
    cli("cache", "--clear")
    assert [path.exists() for path in (ours, *theirs)] == [False, True, True]


@pytest.fixture
def search(cli, tmp_path):
    """The stored search names its footage where it was made."""
    folder = stored_search(3, tmp_path)
    manifest = folder / "search.json"
    old = read_json(manifest)["data"]["path"]
    manifest.write_text(manifest.read_text().replace(old, str(tmp_path / "footage")))
    cli("report", folder)
    assert "data:image/jpeg" in (folder / "report.html").read_text()
    return folder


def test_without_the_footage_the_report_keeps_its_pictures(cli, search, tmp_path):
    before = (search / "report.html").read_text()
    (tmp_path / "footage").rename(tmp_path / "away")
    printed = cli("report", search)
    assert (search / "report.html").read_text() == before
    assert printed.out.strip() == str(search / "report-partial.html")
    assert "There are no pictures" in (search / "report-partial.html").read_text()

    (tmp_path / "away").rename(tmp_path / "footage")
    assert cli("report", search).out.strip() == str(search / "report.html")
    assert not (search / "report-partial.html").exists()


@pytest.mark.parametrize("spoil", ["delete", "cut"])
def test_without_the_confidences_the_suspects_stay(cli, search, spoil):
    before = {name: (search / name).read_text() for name in ("suspects.csv", "report.html")}
    assert rows(search / "suspects.csv")
    if spoil == "delete":
        shutil.rmtree(search / "confidences")
    for path in search.glob("confidences/*/*.arrow"):
        cut_short(path)
    assert "left as it is" in cli("report", search).err
    assert {name: (search / name).read_text() for name in before} == before


def test_an_edited_table_is_kept_when_the_report_is_rebuilt(cli, search):
    written = (search / "table.tex").read_text()
    (search / "table.tex").write_text(edited := written.replace("Strategy", "Method"))
    assert "table.tex" in cli("report", search).err
    assert (search / "table.tex").read_text() == written
    assert edited in [path.read_text() for path in search.glob("kept/table-*.tex")]
    assert cli("report", search).err == ""


def test_a_report_names_a_damaged_table_of_matches(cli, search):
    cut_short(damaged := next(search.glob("trials/*/test-0.arrow")))
    assert str(damaged) in cli("report", search, status=2).err

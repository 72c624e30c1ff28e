"""`review`, with its keys pressed in a real browser."""

import shutil

import pytest

import fbod
from benchmarks.browser import opened, save
from fbod.storage.spreadsheets import write_csv
from search.config.experiment import load_experiment
from search.report.suspects import COLUMNS
from tests.searching import rows

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
NAME = '=</script><img src=x onerror="document.title=1">, "kite"'


def test_decisions_survive_a_reload_and_become_the_only_labels(
    cli, tiny_model, tiny_folder, tmp_path
):
    shutil.copytree(tiny_folder / "videos/train", tmp_path / "<b>raw, 1")
    cli("review", tiny_model, "<b>raw, 1", "--output", "site.html")
    with opened(tmp_path / "site.html") as page:
        page.on("dialog", lambda dialog: dialog.accept(NAME))
        for key in ["a", "A", "1", "r", "ArrowRight", "n", "a", "u"]:
            page.keyboard.press(key)
        page.reload()
        assert "Track 7 of" in page.inner_text("#count") and "5 decided" in page.inner_text(
            "#count"
        )
        page.keyboard.press("2")
        assert (page.title(), NAME in page.inner_text("#keys")) == ("Review", True)
        picture, pictures = "document.querySelector('#loop').toDataURL()", set()
        while len(pictures) < 3:  # the loop plays
            page.wait_for_function(f"(seen) => !seen.includes({picture})", arg=list(pictures))
            pictures.add(page.evaluate(picture))
        lengths = page.evaluate("review.tracks.map((track) => track.frames.length)")
        file = save(page, tmp_path / "site.csv")
    assert len(rows(file, decision="reject")) == lengths[3]
    dataset = fbod.read_dataset(tmp_path / "<b>raw, 1", corrections=file, groups=[])
    names = [n for c in dataset.train + dataset.selection + dataset.test for n in c.objects["name"]]
    assert (names.count("bird"), names.count(NAME)) == (sum(lengths[:3]), sum(lengths[5:7]))

    cli("init", "<b>raw, 1", "--output", "site.yaml", "--set", "data.corrections=site.csv")
    assert load_experiment(tmp_path / "site.yaml").data.corrections == [file]
    assert str(tmp_path) not in (tmp_path / "site.yaml").read_text(), "so that the folder may move"
    other = "--set", f"model.weights={tiny_model}", "--set", "model.width=4"
    refusal = cli("site.yaml", *other, "--set", "data.classes=bird", status=2).err
    assert "holds another network" in refusal


def test_a_searchs_suspects_are_removed_moved_and_added(cli, tiny_folder, tiny_dataset, tmp_path):
    def suspect(clip, kind, corners, moved=("",) * 4):
        keys = ["x1", "y1", "x2", "y2", *COLUMNS[-4:]]
        about = {"clip": clip.name, "path": clip.footage.path, "kind": kind, "class": "bird"}
        return about | {"frame": 0} | dict(zip(keys, [*corners, *moved], strict=True))

    clips, new = tiny_dataset.train, [0, 0, 5, 5]
    labels = [c.boxes["corners"][c.boxes["frame"] == 0].tolist() for c in clips]
    suspects = [
        suspect(clips[0], "false", labels[0][0]),
        suspect(clips[1], "loose", labels[1][0], new),
        suspect(clips[2], "missing", new),
        suspect(clips[3], "loose", labels[3][0], new),
    ]
    write_csv(tmp_path / "search/suspects.csv", COLUMNS, suspects)
    cli("review", "search", "--output", "a.html")
    with opened(tmp_path / "a.html") as page:
        for key in "raar":
            page.keyboard.press(key)
        dataset = fbod.read_dataset(tiny_folder, corrections=save(page, tmp_path / "a.csv"))
    assert [c.boxes["corners"][c.boxes["frame"] == 0].tolist() for c in dataset.train[:4]] == [
        labels[0][1:],
        [*labels[1][1:], new],
        [*labels[2], new],
        labels[3],
    ]

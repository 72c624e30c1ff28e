"""The manual against the product. Its plug-ins and ONNX code run in their own test files."""

import re
import shlex
import shutil
from dataclasses import fields

import pytest
import typer
from ruamel.yaml import YAML

import fbod
from search.commands.cli import app
from search.config.experiment import SECTIONS, load_experiment
from tests.conftest import ROOT
from tests.label_writers import Reel, cvat_video
from tests.searching import command, rows

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fbod-search")
    ]


@by_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
    own = r"`((?:strategies|fbod|search|tests|examples|benchmarks)/[\w/.-]*)`"
    assert [path for path in re.findall(own, page.read_text()) if not (ROOT / path).exists()] == []


@by_page
def test_commands_and_experiment_files_are_valid(page, tmp_path):
    known = typer.main.get_command(app).commands
    for arguments in commands(page):
        name = arguments.pop(0) if arguments[0] in known else "run"
        assert known[name].make_context(name, arguments).params
    (tmp_path / "my_pacing.py").write_text(blocks("docs/plugins.md", "python")[0])
    for text in blocks(page, "yaml"):
        if "plugins:" in text:  # it would stay registered in this process
            (tmp_path / "plugin.yaml").write_text(text)
            done = command(tmp_path / "plugin.yaml", "--output", tmp_path, status=2)
            assert "not by a search" in done.stderr  # which is checked after the file
        else:
            (tmp_path / "example.yaml").write_text(text)
            assert load_experiment(tmp_path / "example.yaml", [f"data.path={tmp_path}"]).entries


def test_every_key_is_documented_and_the_training_defaults_are_right():
    page = (ROOT / "docs/experiment-file.md").read_text()
    keys = [
        field.name for section in (*SECTIONS.values(), fbod.Recipe) for field in fields(section)
    ]
    assert [key for key in keys if not re.search(rf"[`.]{key}`", page)] == []
    table = [line.replace("`", "").split("|")[1:6] for line in page.splitlines()]
    table = {cells[0].strip(): cells[1:] for cells in table if len(cells) == 5}
    for column, model in enumerate(table["Key"]):
        documented = {f.name: YAML().load(table[f.name][column]) for f in fields(fbod.Recipe)}
        assert fbod.Recipe(**documented) == fbod.ModelSpec(model.strip()).meta_model().recipe


@pytest.mark.slow
def test_the_readme_leads_from_a_cvat_export_to_a_detector(cli, tmp_path):
    birds = [[(8 + frame, 8, 20 + frame, 16, "bird")] for frame in range(20)]
    cvat_video(
        tmp_path / "my-export", [Reel("", f"{n}", (64 + 2 * n, 64), birds) for n in range(3)]
    )
    new = Reel("", "new", (96, 64), birds).write_video(tmp_path / "more-footage")
    shutil.copy(new, tmp_path / "new.mp4")
    for arguments in commands("README.md")[:5]:
        if arguments == ["experiments.yaml"]:
            short = "training={prior_epochs: 1, epochs: 2}"
            command(*arguments, "--set", short, "--set", "search.trials=2", cwd=tmp_path)
        else:
            cli(*arguments)
    assert {row["status"] for row in rows(tmp_path / "runs/my-export")} == {"complete"}
    assert rows(tmp_path / "label-next.csv")
    assert all((tmp_path / name).stat().st_size for name in ("birds.csv", "detector.onnx"))

    (tmp_path / "runs/demo/confidences").mkdir(parents=True)
    (tmp_path / "runs/demo/confidences/3").symlink_to(tmp_path / "runs/my-export/confidences/1")
    pandas, duckdb, _ = blocks("docs/running.md", "python")
    exec(pandas + duckdb, names := {})
    assert set(names["table"]["peer"]) == {0, 1}


def test_the_python_examples(tiny_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "halmstad-birds").symlink_to(tiny_folder)
    exec(blocks("docs/running.md", "python")[-1].replace(".every(5)", ""), names := {})
    assert names["same"].identity() == names["model"].identity()
    assert "ap50" in capsys.readouterr().out

    shutil.copytree("my-detector", "runs/birds/best")
    shutil.copy(tiny_folder / "videos/test/test_0.mp4", "clip.mp4")
    exec(blocks("docs/deployment.md", "python")[0], names := {})
    assert names["found"].frame == 7


def test_the_architecture_page_lists_every_folder():
    listed = re.findall(r"^\| `(\w+/\w+)/` \|", (ROOT / "docs/architecture.md").read_text(), re.M)
    packages = [*ROOT.glob("fbod/*/__init__.py"), *ROOT.glob("search/*/__init__.py")]
    assert sorted(listed) == sorted(str(path.parent.relative_to(ROOT)) for path in packages)

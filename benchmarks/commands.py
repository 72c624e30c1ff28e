"""Every command, from start to exit, on small and on large footage."""

from argparse import Namespace
from pathlib import Path
from statistics import median

from benchmarks.measuring import run_command, write_experiment
from fbod.synthetic.dataset import Synthetic

FOOTAGE = {
    "small": Synthetic(),
    "ten times the clips": Synthetic(train_clips=400, val_clips=80, test_clips=120),
}


def run(options: Namespace) -> dict:
    bad = write_experiment(options.work / "bad.yaml", data={"synthetic": {}}, strategies=["cpl_bc"])

    def quick(*arguments: object, status: int = 0) -> float:
        return median(run_command(*arguments, status=status).seconds for _ in range(3))

    figures: dict = {
        "--help": quick("--help"),
        "a rejected file": quick(bad, status=2),
        "strategies": quick("strategies"),
        "cache": quick("cache"),
    }
    for name, synthetic in FOOTAGE.items():
        figures[name] = on_footage(synthetic.folder(), options.work / name)
    return figures


def on_footage(data: Path, work: Path) -> dict:
    work.mkdir()
    file = write_experiment(
        work / "search.yaml",
        data={"path": data},
        training={"prior_epochs": 2, "epochs": 2},
        strategies=["all-samples", "cpl-bc"],
        search={"seeds": 2},
    )
    output, model, videos = work / "search", work / "search/best", data / "videos/train"
    pool = [videos, "--count", 50, "--include-labelled"]
    commands = {
        "inspect": ["inspect", data, "--sheet", work / "sheet.jpg"],
        "init": ["init", data, "--output", work / "starter.yaml"],
        "--dry-run": [file, "--output", output, "--dry-run"],
        "a search": [file, "--output", output],
        "that search again": [file, "--output", output],
        "report": ["report", output],
        "evaluate": ["evaluate", model, data],
        "detect": ["detect", model, videos, "--output", work / "found.csv"],
        "export": ["export", model, "--output", work / "detector.onnx"],
        "select": ["select", model, *pool, "--output", work / "next.csv"],
        "blur": ["blur", model, data, "--output", work / "blur"],
    }
    return {name: run_command(*arguments).seconds for name, arguments in commands.items()}

"""Every command, from start to exit, on small and on large footage."""

from argparse import Namespace
from pathlib import Path
from statistics import median

from benchmarks.measuring import run_command, write_experiment
from fbod.synthetic.dataset import Synthetic

FOOTAGE = {
    "small": Synthetic(),
    "1,000 clips": Synthetic(train_clips=800, val_clips=80, test_clips=120),
    "flocks of 200": Synthetic(3, 1, 1, frames=50, size=(672, 384), birds=200),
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
        strategies=["all-samples", "cpl-repair"],
        search={"seeds": 0},
    )
    output, model, videos = work / "search", work / "search/best", data / "videos/train"
    pool = [videos, "--count", 50, "--include-labelled"]
    outputs = [
        "--events",
        work / "events",
        "--coco",
        work / "a.json",
        "--annotated",
        work / "a.mp4",
    ]
    commands = {
        "inspect": ["inspect", data, "--sheet", work / "sheet.jpg"],
        "init": ["init", data, "--output", work / "starter.yaml"],
        "--dry-run": [file, "--output", output, "--dry-run"],
        "a search": [file, "--output", output],
        "that search again": [file, "--output", output],
        "report": ["report", output],
        "evaluate": ["evaluate", model, data],
        "detect": ["detect", model, videos, "--output", work / "found.csv"],
        "detect, with every output": [
            "detect",
            model,
            videos,
            "--output",
            work / "all.csv",
            *outputs,
        ],
        "review": ["review", model, videos, "--output", work / "review.html"],
        "bootstrap": ["bootstrap", videos, "--box", 15, "--steps", 200, "--output", work / "first"],
        "export": ["export", model, "--output", work / "detector.onnx"],
        "select": ["select", model, *pool, "--output", work / "next.csv"],
        "blur": ["blur", model, data, "--output", work / "blur"],
    }
    figures = {name: run_command(*arguments).seconds for name, arguments in commands.items()}
    print(work.name, figures, flush=True)
    return figures

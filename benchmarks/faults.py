"""Killing real searches at seeded moments, and checking that the same command then ends alike."""

import csv
import os
import random
import shutil
import signal
import sqlite3
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Queue

import psutil

from benchmarks.measuring import COMMAND, write_experiment
from fbod.synthetic.dataset import Synthetic

KILLS = 20
LINGER_SECONDS = 90
FOOTAGE = Synthetic(train_clips=8, val_clips=3, test_clips=4, frames=8, size=(96, 64))
SEARCHES = {
    "pacing": {
        "training": {"prior_epochs": 6, "epochs": 3, "batch_size": 8},
        "strategies": ["easy-samples", {"name": "cpl-bc", "xi0": {"low": 0.1, "high": 0.9}}],
        "search": {"trials": 8, "seeds": 1},
    },
    "repair": {
        "training": {"prior_epochs": 12, "epochs": 4, "batch_size": 8},
        "strategies": ["all-samples", "cpl-repair"],
        "search": {"seeds": 2},
    },
    "labelling": {
        "training": {"prior_epochs": 2, "epochs": 5, "batch_size": 8},
        "labelling": {"initial": 0.25, "step": 0.125, "cycles": 2},
        "strategies": ["mi-aod", {"name": "cpl-bc", "xi0": 0.1, "pick": "peers"}],
        "search": {"seeds": 1},
    },
}
# What exists once a stage has begun, in order. A kill falls between one and the next.
STAGES = {
    "decoding and starting": "cache/frames",
    "prior": "out/**/checkpoint.safetensors",
    "search": "out/confidences/*",
    "confirmation": "out/trials/*/test-*",
    "report": "out/trials.csv",
}
WRITING = "out/trials/**/.checkpoint.safetensors.*.part"
# A pre-empted machine takes every process with it.
KINDS = {"Ctrl-C": signal.SIGINT, "SIGTERM": signal.SIGTERM, "kill -9": signal.SIGKILL}
KINDS["kill -9 of all"] = signal.SIGKILL


@dataclass(frozen=True)
class Search:
    """The command, with a cache of its own. On one core it runs one trial at a time."""

    file: Path
    home: Path
    core: int

    def start(self) -> psutil.Popen:
        def prepare() -> None:
            os.sched_setaffinity(0, [self.core])
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell ignores it in background jobs

        self.home.mkdir(exist_ok=True)
        with (self.home / "log.txt").open("a") as log:
            return psutil.Popen(
                [*COMMAND, self.file, "--output", self.home / "out"],
                env=os.environ | {"FBOD_SEARCH_CACHE": str(self.home / "cache")},
                stdout=log,
                stderr=log,
                preexec_fn=prepare,
            )

    def finish(self) -> None:
        assert self.start().wait() == 0, self.log()

    def log(self) -> str:
        return (self.home / "log.txt").read_text()

    def wait_for(self, pattern: str, driver: psutil.Popen) -> None:
        while driver.poll() is None:
            with suppress(FileNotFoundError):
                if any(self.home.glob(pattern)):
                    return
            time.sleep(0.001 if pattern == WRITING else 0.05)

    def kill(self, pattern: str, delay: float, kind: str) -> list[psutil.Process] | None:
        """Start it and kill it. Return the processes that it had, or None if it had ended."""
        driver = self.start()
        self.wait_for(pattern, driver)
        with suppress(psutil.TimeoutExpired):
            driver.wait(delay)
            return None
        family = driver.children(recursive=True)
        for process in [driver, *family] if kind.endswith("all") else [driver]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(KINDS[kind])
        driver.wait(60)
        assert "Traceback" not in self.log(), self.log()
        return family


def results(output: Path) -> list[dict[str, str]]:
    with (output / "trials.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def check_alike(output: Path, undisturbed: Path) -> None:
    """No trial is lost, doubled or changed, each has its one run, and nothing is half written."""

    def lasting(folder: Path) -> list[dict[str, str]]:
        return [row | {"seconds": "", "run_id": ""} for row in results(folder)]

    assert lasting(output) == lasting(undisturbed)
    with closing(sqlite3.connect(output / "mlflow.db")) as database:
        runs = database.execute("SELECT run_uuid, status, name FROM runs").fetchall()
    assert {status for _, status, _ in runs} == {"FINISHED"}
    trials = sorted(run for run, _, name in runs if not name.startswith("prior"))
    assert trials == sorted(row["run_id"] for row in results(output))
    assert len(runs) == len(trials) + len(list(output.glob("priors/*")))
    assert [
        path for path in output.rglob("*") if ".part" in path.name or "checkpoint" in path.name
    ] == []

    def models(folder: Path) -> list[Path]:
        return sorted(path.relative_to(folder) for path in folder.glob("*/*/model.json"))

    assert models(output) == models(undisturbed)


def survivors(family: list[psutil.Process], killed: float) -> list[psutil.Process]:
    def alive(process: psutil.Process) -> bool:
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    while (family := list(filter(alive, family))) and time.time() < killed + LINGER_SECONDS:
        time.sleep(0.5)
    return family


def run(options: Namespace) -> dict:
    cores: Queue[int] = Queue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    common = {"data": {"path": FOOTAGE.folder()}, "resources": {"gpus": 0}}
    files = {
        name: write_experiment(options.work / f"{name}.yaml", **common, **sections)
        for name, sections in SEARCHES.items()
    }

    def on_a_core(action, name: str, home: str, *arguments):
        search = Search(files[name], options.work / home, cores.get())
        try:
            return action(search, *arguments)
        finally:
            cores.put(search.core)

    def stage_lengths(search: Search) -> dict[str, float]:
        driver, times = search.start(), []
        for pattern in (*STAGES.values(), "never"):
            search.wait_for(pattern, driver)
            times.append(time.time())
        assert driver.wait() == 0, search.log()
        return {stage: times[n + 1] - times[n] for n, stage in enumerate(STAGES)}

    def one_fault(search: Search, name: str, number: int) -> tuple:
        rng, stages = random.Random(number), [*STAGES, "checkpoint write"]
        stage, kind = stages[number % len(stages)], rng.choice(list(KINDS))
        delay = 0.8 * rng.random() * lengths[name].get(stage, 0)
        while (family := search.kill(STAGES.get(stage, WRITING), delay, kind)) is None:
            shutil.rmtree(search.home)  # it ran faster than when it was timed, and had ended
            delay /= 2
        left = watchers.submit(survivors, family, time.time())
        search.finish()
        check_alike(search.home / "out", options.work / name / "out")
        print(f"{number}: {name}, {kind} {delay:.1f} s into {stage}: alike", flush=True)
        return left

    with ThreadPoolExecutor(cores.qsize()) as pool, ThreadPoolExecutor(KILLS) as watchers:
        timed = {name: pool.submit(on_a_core, stage_lengths, name, name) for name in SEARCHES}
        lengths = {name: each.result() for name, each in timed.items()}
        names = [list(SEARCHES)[number * len(SEARCHES) // KILLS] for number in range(KILLS)]
        faults = [
            pool.submit(on_a_core, one_fault, name, f"fault-{number}", name, number)
            for number, name in enumerate(names)
        ]
        left = [process.name() for fault in faults for process in fault.result().result()]
    return {"kills that ended alike": len(faults), "processes left after 90 s": left}

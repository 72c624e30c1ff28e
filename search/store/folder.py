"""A search's output folder. It is the only state: whatever is in it is done, or can go on."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout

from fbod.evaluation.metrics import Matches
from fbod.storage.atomic import remove_drafts
from fbod.storage.formats import is_whole, read_json, read_table, write_json, write_table
from search.store import legacy
from search.store.jobs import Curve, Cycle, Job, PriorJob, Result, Trial
from strategies.errors import InputError

LOCK = ".lock"
# What a job's training writes in its folder.
WEIGHT_FILES = r"(model|labelled)\.json|(weights|namer|peer-\d+)\.safetensors"
WORK_FILES = (
    rf"{WEIGHT_FILES}|(result|curve|cycles)\.json|checkpoint\.safetensors"
    r"|(scores|delivered|(selection|test|pool)(-cycle)?(-\d+)+)\.arrow"
)


class SearchFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.manifest = self.path / "search.json"
        self.database = self.path / "mlflow.db"
        self.summary = self.path / "summary.json"
        self.table = self.path / "trials.csv"
        self.best = self.path / "best"
        self.report = self.path / "report.html"
        self.partial_report = self.path / "report-partial.html"
        self.figures = self.path / "figures"
        self.suspects = self.path / "suspects.csv"
        self.repaired = self.path / "repaired.csv"
        self.budget = self.path / "budget.json"  # the time budget that ran out

    @classmethod
    def existing(cls, path: Path) -> "SearchFolder":
        folder = cls(path)
        if not folder.manifest.exists():
            raise InputError(f"{path}: not the output folder of a search; it has no search.json.")
        return folder

    @property
    def latest_report(self) -> Path:
        return self.partial_report if self.partial_report.exists() else self.report

    def check_usable(self) -> None:
        if re.search(r"[?%\udc80-\udcff]", str(self.path)):
            raise InputError(
                f"{self.path}: MLflow cannot keep its database in a path with ? or %, or one that "
                "is not UTF-8. Choose another --output."
            )
        if self.path.exists() and not self.manifest.exists():
            ours = (LOCK, f".{self.manifest.name}")
            if not self.path.is_dir() or any(
                not p.name.startswith(ours) for p in self.path.iterdir()
            ):
                raise InputError(
                    f"{self.path}: is in use, and not by a search. Choose another --output."
                )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep a second search out."""
        lock, is_new = FileLock(self.path / LOCK, blocking=False), not self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise InputError(f"{self.path}: another search is running in this folder.") from error
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written ({error.strerror}).") from error
        try:
            remove_drafts(self.path)
            yield
        finally:
            if list(self.path.iterdir()) == [self.path / LOCK]:  # the search was refused
                (self.path / LOCK).unlink()
                if is_new:
                    self.path.rmdir()
            lock.release()

    def trials(self) -> list[Trial]:
        stored = (
            Trial.from_json(legacy.trial(read_json(path)))
            for path in self.path.glob("trials/*/trial.json")
        )
        return sorted(stored, key=lambda trial: trial.number)

    def add_trial(self, trial: Trial) -> None:
        write_json(self.path / trial.name / "trial.json", asdict(trial))

    def name_the_condition(self, name: str) -> None:
        """Give it to the trials that ran before the search had conditions."""
        for trial in self.trials():
            if not trial.condition:
                self.add_trial(replace(trial, condition=name))

    def finished(self, condition: str | None = None) -> list[tuple[Trial, Result]]:
        trials = (trial for trial in self.trials() if condition in (None, trial.condition))
        return [
            (trial, legacy.result(result, partial(self.matches, trial)))
            for trial in trials
            if (result := self.result(trial.name))
        ]

    def result(self, job: str) -> Result | None:
        stored = self._read(job, "result")
        return Result.from_json(stored) if stored else None

    def shortest_runs(self, trials: list[Trial]) -> list[tuple[Trial, Result]]:
        numbers = {str(trial.number): trial for trial in trials}
        names = (path.name.partition("-by-") for path in self.path.glob("short/*-by-*"))
        times = max((int(by) for n, _, by in names if n in numbers and by.isdecimal()), default=0)
        runs = ((trial, trial.short_name(times)) for trial in trials if times)
        results = ((trial, self.result(name)) for trial, name in runs if self.is_over(name))
        return [(trial, result) for trial, result in results if result and result.selection]

    def is_over(self, job: str) -> bool:
        result = is_whole(self.result_file(job)) and self.result(job)
        return bool(result and not result.retryable)

    def result_file(self, job: str) -> Path:
        return self.path / job / "result.json"

    def write_result(self, job: str, result: Result) -> None:
        write_json(self.result_file(job), result.as_json())

    def curve(self, job: str) -> Curve:
        return self._read(job, "curve").get("epochs", [])

    def write_curve(self, job: str, curve: Curve) -> None:
        write_json(self.path / job / "curve.json", {"epochs": curve})

    def cycles(self, job: str) -> list[Cycle]:
        return self._read(job, "cycles").get("cycles", [])

    def write_cycles(self, job: str, cycles: list[Cycle]) -> None:
        write_json(self.path / job / "cycles.json", {"cycles": cycles})

    def pool_file(self, trial: Trial, cycle: int) -> Path:
        return self.path / trial.name / f"pool-{cycle}.arrow"

    def labelled(self, trial: Trial, cycle: int) -> pa.Table:
        """Return the rows of the frames that have labels in `cycle`."""
        pools = (read_table(self.pool_file(trial, number)) for number in range(cycle + 1))
        return pa.concat_tables(pool.filter(pool["picked"]) for pool in pools)

    def picked(self, trial: Trial) -> pa.Table | None:
        """Return the rows of the frames that its last cycle trains on, if it has a label budget."""
        budget = trial.setting.labelling
        return self.labelled(trial, budget.cycles) if budget else None

    def checkpoint(self, job: str) -> Path:
        return self.path / job / "checkpoint.safetensors"

    def prior_weights(self, job: str) -> Path:
        return self.path / job / "weights.safetensors"

    def prior_scores(self, job: str) -> Path:
        return self.path / job / "scores.arrow"

    def on_all_clips(self, trial: Trial) -> Path:
        return self.path / trial.name / "on-all-clips"

    def remove_checkpoints(self, job: str) -> None:
        self.checkpoint(job).unlink(missing_ok=True)
        for cycle in _named(r"cycle-\d+", (self.path / job).glob("*")):
            shutil.rmtree(cycle)

    def remove_weights(self, job: str) -> None:
        for path in _named(WEIGHT_FILES, (self.path / job).glob("*")):
            path.unlink(missing_ok=True)

    def jobs_with_weights(self) -> list[str]:
        files = (*self.path.glob("trials/*/model.json"), *self.path.glob("priors/**/weights.*"))
        return sorted(str(path.parent.relative_to(self.path)) for path in files)

    def has_weights(self, job: Job) -> bool:
        if isinstance(job, PriorJob):
            return self.prior_weights(job.name).exists()
        return holds_model(self.path / job.name, job.trial.peers)

    def damaged_file(self, job: Job) -> Path | None:
        """Return a file of the job's that cannot be read, or that its result needs and is gone."""
        home = self.path / job.name
        files = _named(WORK_FILES, home.rglob("*"))
        result = self.result(job.name) if is_whole(self.result_file(job.name)) else None
        if result and result.status == "complete":
            files += self._needed_files(job, result)
        elif cycles := is_whole(home / "cycles.json") and self.cycles(job.name):
            files += [home / f"pool-{cycle}.arrow" for cycle in range(len(cycles))]
        return next((path for path in dict.fromkeys(files) if not is_whole(path)), None)

    def start_over(self, job: str) -> None:
        """Delete what the job's training wrote, the result first."""
        self.result_file(job).unlink(missing_ok=True)
        self.remove_checkpoints(job)
        for path in _named(WORK_FILES, (self.path / job).glob("*")):
            path.unlink()

    def error_file(self, job: str) -> Path:
        return self.path / job / "error.txt"

    def stall_file(self, job: str) -> Path:
        return self.path / job / "stall.txt"

    def run_id(self, job: str) -> str:
        path = self.path / job / "run.json"
        return read_json(path)["run_id"] if is_whole(path) else ""

    def write_run_id(self, job: str, run_id: str) -> None:
        write_json(self.path / job / "run.json", {"run_id": run_id})

    def matches(self, trial: Trial, role: str, cycle: int | None = None) -> list[Matches]:
        """Return each peer's final matches, or those of a `cycle` before the last."""
        paths = (self._matches_file(trial, role, peer, cycle) for peer in range(trial.peers))
        return [Matches.from_table(legacy.matches(read_table(path))) for path in paths]

    def write_matches(
        self, trial: Trial, role: str, peers: list[Matches], cycle: int | None = None
    ) -> None:
        for peer, matches in enumerate(peers):
            write_table(
                self._matches_file(trial, role, peer, cycle), matches.table(), compressed=True
            )

    def delivered_file(self, trial: Trial) -> Path:
        """The matches, on every test frame, of the detector that `best/` makes of the trial."""
        return self.path / trial.name / "delivered.arrow"

    def confidence_file(self, trial: Trial, epoch: int) -> Path:
        return self.path / "confidences" / str(trial.number) / f"epoch-{epoch:04}.arrow"

    def confidence_files(self, trial: Trial) -> list[Path]:
        return sorted(self.confidence_file(trial, 0).parent.glob("epoch-*.arrow"))

    def relabelled_file(self, trial: Trial, epoch: int) -> Path:
        return self.path / "relabelled" / str(trial.number) / f"epoch-{epoch:04}.arrow"

    def relabelled_files(self, trial: Trial) -> list[Path]:
        return sorted(self.relabelled_file(trial, 0).parent.glob("epoch-*.arrow"))

    def _needed_files(self, job: Job, result: Result) -> list[Path]:
        if isinstance(job, PriorJob):
            return [self.prior_scores(job.name)]
        if job.short:
            return []
        roles = ["selection", "test"] if result.test else ["selection"]
        cycles = [*range(len(result.cycles) - 1), None]
        parts = product(roles, range(job.trial.peers), cycles)
        pools = [self.pool_file(job.trial, cycle) for cycle in range(len(result.cycles))]
        matches = [self._matches_file(job.trial, *part) for part in parts]
        return [self.path / job.name / "curve.json", *matches, *pools]

    def _matches_file(self, trial: Trial, role: str, peer: int, cycle: int | None) -> Path:
        role = role if cycle is None else f"{role}-cycle-{cycle}"
        return self.path / trial.name / f"{role}-{peer}.arrow"

    def _read(self, job: str, name: str) -> dict[str, Any]:
        path = self.path / job / f"{name}.json"
        return read_json(path) if path.exists() else {}


def holds_model(folder: Path, peers: int) -> bool:
    names = ("model.json", *(f"peer-{peer}.safetensors" for peer in range(peers)))
    present = _named(WEIGHT_FILES, folder.glob("*"))
    return all(map(is_whole, {*present, *(folder / name for name in names)}))


def _named(pattern: str, paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if re.fullmatch(pattern, path.name)]

"""Mirroring the search's folder in MLflow: a run per job, written by the driver alone."""

import logging
import os
import re
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from fbod.evaluation.metrics import METRICS
from fbod.storage.outputs import is_ours, recorded
from search.store.folder import SearchFolder
from search.store.jobs import Job, Result, TrialJob
from search.store.manifest import Manifest
from search.tracking.database import ARTIFACTS, database_uri

SEARCH_TAG, JOB_TAG = "fbod.search", "fbod.job"
WINNER_TAG, WINNER_MARK = "winner", " ★"
NOTE_TAG = "mlflow.note.content"
WINNER_NOTE = "The run marked ★ holds the detector and the report. Only reruns have test figures."
MLFLOW_STATUS = {
    "complete": "FINISHED",
    "pruned": "FINISHED",
    "failed": "FAILED",
    "interrupted": "KILLED",
}

logging.getLogger("mlflow").setLevel(logging.CRITICAL)
# A server that is down must not hold the search up for minutes: the next sync tries again.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")  # for a `tracking.uri` that is a folder
os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"


@dataclass
class Run:
    id: str
    epochs: int  # logged so far
    status: str
    has_error: bool = False


class Tracker:
    """`sync` may be called any number of times, also after a kill: each job keeps its one run."""

    def __init__(self, folder: SearchFolder, manifest: Manifest, uri: str | None) -> None:
        self._folder, self._manifest = folder, manifest
        self._client = MlflowClient(uri or database_uri(folder))
        artifacts = None if uri else (folder.path / ARTIFACTS).as_uri()
        # Priors go apart, so that comparing an experiment's runs compares trials.
        self._trials = self._experiment(manifest.name, artifacts)
        self._priors = self._experiment(f"{manifest.name} priors", artifacts)
        self._runs = self._earlier_runs()

    def sync(self, job: Job, result: Result | None) -> None:
        """Log what is new of a job that is running or has ended."""
        run = self._runs.get(job.name) or self._start(job)
        status = MLFLOW_STATUS[result.outcome] if result else "RUNNING"
        if result and run.status == status:
            return
        curve, now = self._folder.curve(job.name), int(time.time() * 1000)
        metrics = [
            Metric(f"curve/{key}", value, now, epoch)
            for epoch in range(run.epochs, len(curve))
            for key, value in (curve[epoch] | {"epoch": epoch}).items()
        ]
        if metrics:
            self._client.log_batch(run.id, metrics)
            run.epochs = len(curve)
        if result:
            self._log_result(run, job, result, now)
            self._client.set_terminated(run.id, status)
        elif run.status != status:
            self._client.update_run(run.id, status)
        run.status = status

    def crown(self, job: str, paths: list[Path]) -> None:
        """Mark the winner's run and give it `paths`, which any former winner loses."""
        client, winner = self._client, self._runs[job].id
        ours = f"tags.`{SEARCH_TAG}` = '{self._manifest.id}' and tags.{WINNER_TAG} = 'true'"
        former = {run.info.run_id for run in client.search_runs([self._trials], ours)}
        for run_id in former | self._unmarked_winners(paths[0].name):
            info = client.get_run(run_id).info
            files = get_artifact_repository(info.artifact_uri, client.tracking_uri)
            for path in paths:
                with suppress(MlflowException, OSError):  # a server may not allow it
                    files.delete_artifacts(path.name)
            if run_id in former:
                client.delete_tag(run_id, WINNER_TAG)
            client.update_run(run_id, name=info.run_name.removesuffix(WINNER_MARK))
        client.set_tag(winner, WINNER_TAG, "true")
        client.update_run(winner, name=client.get_run(winner).info.run_name + WINNER_MARK)
        if NOTE_TAG not in client.get_experiment(self._trials).tags:  # the user may have one
            client.set_experiment_tag(self._trials, NOTE_TAG, WINNER_NOTE)
        for path in paths:
            self._attach(job, path)

    def _unmarked_winners(self, folder: str) -> set[str]:
        """Earlier releases gave the winner its files and no mark."""
        runs = self._runs.values() if self._manifest.former_rules else ()
        return {run.id for run in runs if self._client.list_artifacts(run.id, folder)}

    def _attach(self, job: str, path: Path) -> None:
        if path.is_dir():  # the user's own files in it stay on this machine
            for file in filter(is_ours, recorded(path)):
                place = file.parent.relative_to(path.parent).as_posix()
                self._client.log_artifact(self._runs[job].id, str(file), place)
        elif path.exists():
            self._client.log_artifact(self._runs[job].id, str(path))

    def close(self) -> None:
        """Mark what was interrupted."""
        for run in self._runs.values():
            if run.status == "RUNNING":
                self._client.set_terminated(run.id, "KILLED")
                run.status = "KILLED"

    def _experiment(self, name: str, artifacts: str | None) -> str:
        found = self._client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "deleted":
            self._client.restore_experiment(found.experiment_id)
        # Without this kind, MLflow's UI opens on its pages for language models.
        kind = {"mlflow.experimentKind": "custom_model_development"}
        return (
            found.experiment_id if found else self._client.create_experiment(name, artifacts, kind)
        )

    def _earlier_runs(self) -> dict[str, Run]:
        runs, token = {}, None
        ours = f"tags.`{SEARCH_TAG}` = '{self._manifest.id}'"
        while True:
            page = self._client.search_runs([self._trials, self._priors], ours, page_token=token)
            for run in page:
                epochs = int(run.data.metrics.get("curve/epoch", -1)) + 1
                runs[run.data.tags[JOB_TAG]] = Run(
                    run.info.run_id, epochs, run.info.status, "error" in run.data.tags
                )
            if not (token := page.token):
                return runs

    def _start(self, job: Job) -> Run:
        experiment = self._trials if isinstance(job, TrialJob) else self._priors
        tags = {SEARCH_TAG: self._manifest.id, JOB_TAG: job.name}
        run_id = self._client.create_run(experiment, tags=tags, run_name=job.title).info.run_id
        self._runs[job.name] = Run(run_id, 0, "RUNNING")
        self._log_start(run_id, job)
        return self._runs[job.name]

    def _log_start(self, run_id: str, job: Job) -> None:
        values = _parameters(job).items()
        self._client.log_batch(run_id, params=[Param(_key(k), str(v)) for k, v in values])
        self._folder.write_run_id(job.name, run_id)

    def _log_result(self, run: Run, job: Job, result: Result, now: int) -> None:
        if self._folder.run_id(job.name) != run.id:  # killed just as its run was made
            self._log_start(run.id, job)
        metrics = [Metric(key, value, now, 0) for key, value in result.figures().items()]
        metrics += [
            Metric(f"by_labels/{prefix}{name}", value, now, labels)
            for role, prefix in (("selection", ""), ("test", "test_"))
            if getattr(result, role)
            for name in METRICS
            for labels, value in zip(result.labels, result.by_cycle(role, name), strict=True)
        ]
        tested = {"tested": str(bool(result.test)).lower()} if isinstance(job, TrialJob) else {}
        words = {"status": result.outcome, "error": result.error} | tested
        tags = [RunTag(key, value) for key, value in words.items() if value]
        if run.has_error and not result.error:  # an earlier attempt's
            self._client.delete_tag(run.id, "error")
        run.has_error = bool(result.error)
        self._client.log_batch(run.id, metrics, tags=tags)
        home = self._folder.path / job.name
        files = [home / name for name in ("trial.json", "curve.json", "error.txt", "scores.arrow")]
        if isinstance(job, TrialJob):
            files += [*self._folder.confidence_files(job.trial)[-1:], *sorted(home.glob("pool-*"))]
        for path in files:
            self._attach(job.name, path)


def _parameters(job: Job) -> dict[str, Any]:
    if isinstance(job, TrialJob):
        budget = asdict(job.trial.setting.labelling) if job.trial.setting.labelling else {}
        return job.trial.columns() | {f"labelling.{key}": value for key, value in budget.items()}
    spec = job.spec
    recipe = {f"training.{key}": value for key, value in asdict(spec.recipe).items()}
    own = {"model": spec.model.name, "seed": spec.seed, "peer": spec.peer, "epochs": spec.epochs}
    return recipe | own | {"prior": "easy" if spec.easy else "all"}


def _key(name: str) -> str:
    return re.sub(r"[^\w\-. :/]", "_", name)

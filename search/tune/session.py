"""Starting a Ray of the search's own, on loopback, or joining a cluster. Nothing is sent out."""

import contextlib
import ipaddress
import logging
import math
import os
import secrets
import shutil
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from fbod.errors import first_line
from fbod.storage.atomic import draft_folder
from search.offline import OFFLINE
from search.store.folder import SearchFolder
from search.worker.resources import TrialResources
from strategies.errors import InputError

OBJECT_STORE_BYTES = 2**28  # it holds only the labels; frames are memory-mapped files
SCRATCH_PREFIX, SCRATCH_LOCK = "fbod-", "in-use"
CONNECT_SECONDS = 5
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # Ray heeds it on Linux too, on import
# Ray would start a worker for each core and wait for them, and Tune would use none.
NO_IDLE_WORKERS = {"prestart_worker_first_driver": False, "enable_worker_prestart": False}
# For a busy machine. Ray would run its workers at nice 15, and give up on a slow start or answer.
PATIENT = {
    "RAY_worker_niceness": "0",
    "RAY_gcs_server_port_wait_time_s": "300",
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "600",
    "RAY_gcs_server_request_timeout_seconds": "300",
    "RAY_gcs_rpc_server_connect_timeout_s": "60",
    "RAY_health_check_failure_threshold": "60",
}
# Even without the dashboard, the first queries cloud metadata services. The others cost a second.
UNWANTED = ("start_api_server", "start_monitor", "start_log_monitor")
START_ATTEMPTS = 3  # one limit, of 30 seconds, cannot be set
QUIET = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it answers SIGTERM with a dump of the stack
    "RAY_DISABLE_IMPORT_WARNING": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # else Ctrl-C would look like the end of the search
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # the search's folder is the state, not Tune's snapshots
}


@contextlib.contextmanager
def local_ray(resources: TrialResources) -> Iterator[Path]:
    """Yield a scratch folder that lives as long as Ray does."""
    # With a token of its own, Ray neither writes one to the home folder nor prints that it did.
    os.environ.update(PATIENT | os.environ)
    os.environ.update(LOOPBACK_ONLY, RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray._private.node

    for starter in UNWANTED:
        getattr(ray._private.node.Node, starter)  # so that a new name in Ray is noticed
        setattr(ray._private.node.Node, starter, lambda self, **_: None)
    options = {
        "address": "local",
        "num_cpus": resources.cpus * resources.slots,
        "num_gpus": math.ceil(resources.slots / int(1 / resources.gpus)) if resources.gpus else 0,
        "resources": {"TPU": 0},  # looking for one may query cloud metadata
        "object_store_memory": OBJECT_STORE_BYTES,
        "include_dashboard": False,
    }
    with _scratch_folder() as scratch, contextlib.ExitStack() as stack:
        for attempt in range(1, START_ATTEMPTS + 1):
            private = {"_system_config": dict(NO_IDLE_WORKERS), "_temp_dir": str(scratch)}
            try:
                stack.enter_context(_session(scratch, **options, **private))
                break
            except Exception as error:  # Ray raises the bare class
                if attempt == START_ATTEMPTS:
                    raise OSError(
                        f"Ray does not start. The machine may be too busy: {first_line(error)}"
                    ) from error
        yield scratch


@contextlib.contextmanager
def joined_cluster(address: str) -> Iterator[None]:
    if address != "auto" and _reach(address).is_loopback:
        os.environ.update(LOOPBACK_ONLY)
    with _scratch_folder() as scratch, contextlib.ExitStack() as stack:
        try:
            stack.enter_context(
                _session(scratch, address=address, runtime_env={"env_vars": OFFLINE})
            )
        except Exception as error:  # another version, a wrong token, no node on this machine
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"--address {address}: cannot join that cluster: {cause}") from error
        yield


@contextlib.contextmanager
def shared_scratch(folder: SearchFolder) -> Iterator[Path]:
    """On a cluster, Tune needs a scratch folder that every node sees."""
    with draft_folder(folder.path / "tune") as scratch:
        yield scratch


def _reach(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Ray itself would keep trying a wrong address for minutes."""
    if "://" in address:
        raise InputError(
            f"--address {address}: run the command on a node of the cluster, with `auto` or the "
            "head's HOST:PORT. Ray Client is not supported."
        )
    try:
        parts = urlsplit(f"//{address}")
        with socket.create_connection((parts.hostname, parts.port or 0), CONNECT_SECONDS) as link:
            return ipaddress.ip_address(link.getpeername()[0])
    except (OSError, ValueError) as error:
        raise InputError(f"--address {address}: nothing answers there ({error}).") from error


@contextlib.contextmanager
def _session(scratch: Path, **options: Any) -> Iterator[None]:
    os.environ.update(QUIET)
    import ray
    import ray._private.utils

    # Ray would record the command line, where `--set` may give a password.
    ray._private.utils.get_entrypoint_name = lambda: "fbod-search"
    # It would also take SIGTERM, and exit without a word.
    ray._private.utils.set_sigterm_handler = lambda sigterm_handler: None
    try:
        # Workers import from the working directory: a user's strategies.py would hide ours.
        with contextlib.chdir(scratch):
            ray.init(log_to_driver=False, logging_level=logging.CRITICAL, **options)
        yield
    finally:
        ray.shutdown()


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    # Under /tmp whatever TMPDIR says: Ray's socket paths must stay below 108 bytes.
    for lock in Path("/tmp").glob(f"{SCRATCH_PREFIX}*/{SCRATCH_LOCK}"):
        with contextlib.suppress(Timeout, OSError):
            if lock.parent.lstat().st_uid == os.getuid():
                with FileLock(lock, blocking=False):  # free only if its search was killed
                    shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory("", SCRATCH_PREFIX, "/tmp", ignore_cleanup_errors=True) as name,
        FileLock(Path(name, SCRATCH_LOCK)),
    ):
        yield Path(name)

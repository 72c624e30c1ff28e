"""A Ray instance of the search's own, on loopback, that sends nothing out."""

import contextlib
import logging
import math
import os
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path

import ray
import ray._private.node

from search.execution.machine import Share

OBJECT_STORE_BYTES = 2**28  # it holds only the labels; frames are memory-mapped files
QUIET = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_DISABLE_IMPORT_WARNING": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # else Ctrl-C would look like the end of the search
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # the search's folder is the state, not Tune's snapshots
}


@contextlib.contextmanager
def local_ray(share: Share) -> Iterator[Path]:
    """Yield a scratch folder that lives as long as Ray does."""
    # With a token of its own, Ray neither writes one to the home folder nor prints that it did.
    os.environ.update(QUIET, RAY_AUTH_TOKEN=secrets.token_hex(32))
    # Even without the dashboard this starts a server that queries cloud metadata services.
    ray._private.node.Node.start_api_server = lambda self, **_: None  # type: ignore[method-assign]
    # Under /tmp whatever TMPDIR says: Ray's socket paths must stay below 108 bytes.
    with tempfile.TemporaryDirectory(
        prefix="fbod-", dir="/tmp", ignore_cleanup_errors=True
    ) as scratch:
        try:
            # Workers import from the working directory: a user's strategies.py would hide ours.
            with contextlib.chdir(scratch):
                ray.init(
                    address="local",
                    num_cpus=share.cpus * share.slots,
                    num_gpus=math.ceil(share.slots / int(1 / share.gpus)) if share.gpus else 0,
                    resources={"TPU": 0},  # looking for one may query cloud metadata
                    object_store_memory=OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                    _temp_dir=scratch,
                )
            yield Path(scratch)
        finally:
            ray.shutdown()

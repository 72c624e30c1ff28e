"""Names for values and for the contents of files. Stored searches and models hold them."""

import hashlib
import json
from pathlib import Path
from typing import Any

KEY_BYTES = 2**20


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: Any) -> str:
    """Return a short name for JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def file_key(path: Path) -> str:
    """The size and the start tell files apart, and spare reading hours of video twice."""
    with path.open("rb") as file:
        start = file.read(KEY_BYTES)
    return hashlib.sha256(start + str(path.stat().st_size).encode()).hexdigest()[:20]

"""Digests of values, files and this package's code, from which versions derive."""

import hashlib
import json
import os
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent


def digest(*values: Any) -> str:
    """A short name for JSON-like values. Key order counts, since it orders an export's fields."""
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def file_state(paths: Iterable[Path]) -> str:
    """Changes when any of the files is written, without reading them."""
    states = []
    for path in paths:
        try:
            stat = os.stat(path)
        except OSError:
            continue
        states.append((str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return digest(states)


def code_digest() -> str:
    """Covers all that shapes an export: our code, and the Arrow release that writes it."""
    files = sorted(path for kind in ("*.py", "*.html") for path in _PACKAGE.rglob(kind))
    return digest([file_sha256(path) for path in files], metadata.version("pyarrow"))

"""Digests of values, files and this package's code, from which cache keys derive."""

import dataclasses
import functools
import hashlib
import json
import os
import re
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent


def digest(*values: Any) -> str:
    """A short name for plain values. Key order counts, since it orders an export's fields.

    A dataclass's field with the metadata `{"key": False}` is left out.
    """
    return hashlib.sha256(json.dumps(values, default=_plain).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value)
    if dataclasses.is_dataclass(value):
        fields = [each for each in dataclasses.fields(value) if each.metadata.get("key", True)]
        return {field.name: getattr(value, field.name) for field in fields}
    if hasattr(value, "__dict__"):
        return type(value).__qualname__, vars(value)
    return str(value)


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def file_state(paths: Iterable[Path]) -> str:
    """Changes when any of the files is written, without reading them."""
    states = []
    for path in paths:
        try:
            stat = os.stat(path)
        except (OSError, ValueError):
            continue
        states.append((str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return digest(states)


@functools.cache
def code_digest() -> str:
    """Our code, and the Arrow release that writes its files."""
    files = sorted(path for kind in ("*.py", "*.html") for path in _PACKAGE.rglob(kind))
    return digest([file_sha256(path) for path in files], metadata.version("pyarrow"))


@functools.cache
def installation_digest() -> str:
    """The same, and the release of each library that this package depends on."""
    lines = metadata.requires("verl-assets") or []
    names = sorted({re.split(r"[^\w.-]", line)[0] for line in lines})
    found = {(name, each.version) for name in names for each in metadata.distributions(name=name)}
    return digest(code_digest(), sorted(found))

"""What a stage reads besides its rows, such as image files or a transform's lookup table.

These are known only once the stage has run. Each is noted with its state at that time, and the
stored stage is reused only while every state is the same.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

from verl_assets.digests import digest, file_state

UNSEEN = "so what it reads cannot be seen"
Kind = Literal["file", "folder", "variable", "service"]
Reads = dict[str, str]
"""From `<kind> <name>` to the state."""

_recorded: ContextVar[Reads | None] = ContextVar("reads", default=None)


def state_of(kind: str, name: str) -> str:
    if kind == "variable":
        return digest(os.environ.get(name))
    return file_state([Path(name)])  # a folder's time changes with its list of names


@contextmanager
def recording(reads: Reads) -> Iterator[None]:
    token = _recorded.set(reads)
    try:
        yield
    finally:
        _recorded.reset(token)


def note_read(kind: Kind, name: str) -> None:
    """Call it before the read, so that a change during the build is seen by the next."""
    if (reads := _recorded.get()) is not None and f"{kind} {name}" not in reads:
        reads[f"{kind} {name}"] = state_of(kind, name)


def first_change(reads: Reads) -> str | None:
    for key, state in sorted(reads.items()):  # a service, which always may have, comes late
        kind, _, name = key.partition(" ")
        if kind == "service":
            return f"its code {name}, {UNSEEN}"
        if state_of(kind, name) != state:
            return f"the {key} changed"
    return None

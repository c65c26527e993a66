"""Telling whoever started a build how far it is."""

import sys
from collections.abc import Callable
from contextvars import ContextVar

Listener = Callable[[str, int, int | None], None]
"""Takes what is being done, the rows done so far, and the rows in all if that is known."""

listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


def report(activity: str, done: int = 0, total: int | None = None) -> None:
    if listen := listener.get():
        listen(activity, done, total)


def announce(text: str) -> None:
    """Tell the user something at once, such as what the work that follows will cost."""
    print(text, file=sys.stderr, flush=True)

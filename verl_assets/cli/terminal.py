"""Writing to the terminal. Users' text is shown, never obeyed."""

import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from verl_assets.engine import progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_QUIET_SECONDS = 10


def say(text: str = "", *, err: bool = False, bold: bool = False) -> None:
    shown = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
    click.secho(shown, err=err, bold=bold or None)


def table(rows: Sequence[Sequence[object]], indent: str = "") -> None:
    """Whole numbers are aligned to the right. Nothing is wrapped, so paths can be copied."""
    if not rows:
        return
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [isinstance(cell, int) for cell in rows[-1]]
    for row in cells:
        columns = zip(row, widths, numeric, strict=True)
        say((indent + "  ".join(c.rjust(w) if n else c.ljust(w) for c, w, n in columns)).rstrip())


@contextmanager
def showing_progress() -> Iterator[None]:
    """A bar on a terminal. In a log, a line now and then."""
    with _bar() if sys.stderr.isatty() else _lines() as listen:
        token = progress.listener.set(listen)
        try:
            yield
        finally:
            progress.listener.reset(token)


@contextmanager
def _bar() -> Iterator[progress.Listener]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    rows = TextColumn("{task.completed:,.0f} rows")
    columns = TextColumn("{task.description}", markup=False), BarColumn(), rows, TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:

        def listen(activity: str, done: int, total: int | None) -> None:
            for task in bar.tasks:
                if task.description != activity:
                    bar.remove_task(task.id)
            bar.update(
                bar.task_ids[0] if bar.tasks else bar.add_task(activity, total=total),
                completed=done,
            )

        yield listen


@contextmanager
def _lines() -> Iterator[progress.Listener]:
    last = time.monotonic()

    def listen(activity: str, done: int, total: int | None) -> None:
        nonlocal last
        if time.monotonic() - last > _QUIET_SECONDS:
            last = time.monotonic()
            rows = f": {done:,}{f' of {total:,}' if total else ''} rows" if done else ""
            say(activity + rows, err=True)

    yield listen

"""Sampled replies, kept on disk as they arrive so that none is asked for twice."""

import datetime
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock

from verl_assets.errors import DataError
from verl_assets.replies.files import Reply

_FILE, _ROUND = "replies.sqlite", "replies.round"


class Circumstances(NamedTuple):
    """How the last replies to a request were sampled."""

    when: str
    """To the minute, in UTC."""
    by_servers_defaults: bool
    """Whether the server refused some of verl's sampling parameters."""


class StoredReplies:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._sql = database
        database.executescript(
            """
            CREATE TABLE IF NOT EXISTS replies (request TEXT, text TEXT, is_cut_off INTEGER);
            CREATE INDEX IF NOT EXISTS by_request ON replies (request);
            CREATE TABLE IF NOT EXISTS requests (
                request TEXT PRIMARY KEY, sampled_at TEXT, by_servers_defaults INTEGER
            );
            """
        )

    def count(self, request: str) -> int:
        query = "SELECT count(*) FROM replies WHERE request = ?"
        return int(self._sql.execute(query, (request,)).fetchone()[0])

    def first(self, request: str, count: int) -> list[Reply]:
        query = "SELECT text, is_cut_off FROM replies WHERE request = ? ORDER BY rowid LIMIT ?"
        found = self._sql.execute(query, (request, count))
        return [Reply(text, is_cut_off=bool(is_cut_off)) for text, is_cut_off in found]

    def circumstances(self, request: str) -> Circumstances | None:
        query = "SELECT sampled_at, by_servers_defaults FROM requests WHERE request = ?"
        found = self._sql.execute(query, (request,)).fetchone()
        return Circumstances(found[0], bool(found[1])) if found else None

    def add(self, request: str, replies: list[Reply], by_servers_defaults: bool) -> None:
        now = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M}"
        with self._sql:
            values = [(request, reply.text, reply.is_cut_off) for reply in replies]
            self._sql.executemany("INSERT INTO replies VALUES (?, ?, ?)", values)
            self._sql.execute(
                "REPLACE INTO requests VALUES (?, ?, ?)", (request, now, by_servers_defaults)
            )


@contextmanager
def stored_replies(folder: Path) -> Iterator[StoredReplies]:
    """Held by one build at a time, so that two do not both ask for the same replies."""
    path = folder / _FILE
    with _lock(folder), closing(sqlite3.connect(path)) as database:
        try:
            store = StoredReplies(database)
        except sqlite3.DatabaseError as error:
            raise DataError(
                f"Cannot use the stored replies in {path}: {error}. Restore the file, or pass "
                "--resample to sample them again."
            ) from error
        yield store


def begin_round(folder: Path) -> None:
    """Put the stored replies aside under another name. They were paid for, so none is deleted."""
    with _lock(folder):
        (folder / _ROUND).write_text(name := str(time.time_ns()))
        if (folder / _FILE).exists():
            (folder / _FILE).rename(folder / f"replies.before-{name}.sqlite")


def current_round(folder: Path) -> str:
    """Return a name that changes whenever the stored replies are put aside."""
    return (folder / _ROUND).read_text() if (folder / _ROUND).exists() else ""


def _lock(folder: Path) -> filelock.BaseFileLock:
    folder.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(folder / f"{_FILE}.lock")

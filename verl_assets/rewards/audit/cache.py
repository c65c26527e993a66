"""What a reward function has answered before, so that no build asks it the same thing twice."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import xxhash

_LOCK_SECONDS = 600


@dataclass(frozen=True)
class AuditCache:
    """Plain values by key, in one file for each reward. Threads and processes may share it."""

    file: Path | None = None
    """None keeps nothing."""
    refreshes: bool = False
    """Whether to ignore what is stored, and replace it."""

    def get(self, keys: Iterable[bytes]) -> dict[bytes, Any]:
        if self.file is None or self.refreshes:
            return {}
        query = "SELECT value FROM answers WHERE key = ?"
        with self._opened(self.file) as database:
            rows = {key: database.execute(query, [_short(key)]).fetchone() for key in keys}
        return {key: msgspec.json.decode(row[0]) for key, row in rows.items() if row}

    def put(self, values: Mapping[bytes, Any]) -> None:
        if self.file is None or not values:
            return
        rows = [(_short(key), msgspec.json.encode(value)) for key, value in values.items()]
        with self._opened(self.file) as database:
            database.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", rows)

    @contextmanager
    def _opened(self, file: Path) -> Iterator[sqlite3.Connection]:
        """In one transaction. A damaged file is started again, since all of it can be redone."""
        try:
            database = _connect(file)
        except sqlite3.DatabaseError:
            file.unlink()
            database = _connect(file)
        with closing(database), database:
            database.execute("BEGIN")
            yield database


def _connect(file: Path) -> sqlite3.Connection:
    file.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        os.utime(file)  # tells `prune` that it is in use
    database = sqlite3.connect(file, timeout=_LOCK_SECONDS)
    database.execute("PRAGMA synchronous = OFF")  # all of it can be redone
    database.execute("CREATE TABLE IF NOT EXISTS answers (key PRIMARY KEY, value) WITHOUT ROWID")
    return database


def _short(key: bytes) -> bytes:
    return xxhash.xxh3_128_digest(key)

"""Running a query on a SQLite file that it cannot change, and comparing two queries' results."""

import contextlib
import itertools
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from verl_assets.shipped.programs.blocks import code_blocks

MAX_ROWS = 100_000
CPU_SECONDS = 10
_MAX_VALUE_BYTES = 1 << 20
_SIGNIFICANT_DIGITS = 12
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, 33}  # RECURSIVE
_TEXT_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--.*|/\*(?s:.*?)\*/""")
_STORAGE_FAULTS = ("disk I/O error", "unable to open database file", "database disk image is")

Row = tuple[Any, ...]


class QueryError(Exception):
    """The query is at fault. A fault of the file or the disk is a `sqlite3.Error`."""


def query_in(reply: str) -> str:
    """The last SQL block that selects, or else what answer tags hold, or else the whole reply."""
    if blocks := code_blocks(reply, r"\w*sql\w*"):
        return ([code for code in blocks if "select" in code.lower()] or blocks)[-1]
    for tag in ("sql", "answer"):
        head, closed, _ = reply.rpartition(f"</{tag}>")
        if closed:
            return head.rpartition(f"<{tag}>")[2]
    return reply


@contextlib.contextmanager
def _rows(database: Path, query: str) -> Iterator[Iterator[Row]]:
    address = f"{database.resolve().as_uri()}?mode=ro&immutable=1"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as connection:
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.execute("SELECT count(*) FROM sqlite_master")
        connection.set_authorizer(_only_reading)
        if hasattr(connection, "setlimit"):  # since Python 3.11
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
        # Processor time, so that a busy machine changes no verdict.
        deadline = time.thread_time() + CPU_SECONDS
        connection.set_progress_handler(lambda: time.thread_time() > deadline, 10_000)
        try:
            cursor = connection.execute(query)
            if cursor.description is None:
                raise QueryError("it is not a query")
            yield (tuple(map(_rounded, row)) for row in cursor)
        except (sqlite3.Error, sqlite3.Warning, ValueError, MemoryError) as error:
            if str(error).startswith(_STORAGE_FAULTS):
                raise
            is_late = str(error) == "interrupted"
            raise QueryError(f"it takes over {CPU_SECONDS} s" if is_late else str(error)) from None


def _only_reading(action: int, table: str | None, *_: Any) -> int:
    # SQLite asks for this when it sets up `json_each`. The file is read-only all the same.
    is_setup = action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READING or is_setup else sqlite3.SQLITE_DENY


def _rounded(value: Any) -> Any:
    """Sums of floats differ in their last digits with the order in which they are added."""
    if not isinstance(value, float) or abs(value) >= 10**_SIGNIFICANT_DIGITS:
        return value
    return float(f"{value:.{_SIGNIFICANT_DIGITS}g}")


def result_of(database: Path, query: str) -> list[Row]:
    with _rows(database, query) as rows:
        result = list(itertools.islice(rows, MAX_ROWS + 1))
    if len(result) > MAX_ROWS:
        raise QueryError(f"it gives over {MAX_ROWS:,} rows")
    return result


def gives_same_result(database: Path, reference: str, query: str) -> bool:
    """Columns may come in any order, and so may rows unless the reference sorts them."""
    expected = result_of(database, reference)
    result: list[Row] = []
    values = {value for row in expected for value in row}
    try:
        with _rows(database, query) as rows:
            for row in rows:
                # Stopping at the first stranger bounds the memory that a reply can take.
                if len(result) == len(expected) or not values.issuperset(row):
                    return False
                result.append(row)
    except QueryError:
        return False
    if len(result) != len(expected):
        return False
    wanted, given = (list(zip(*each, strict=True)) for each in (expected, result))
    if _sorts(reference):
        return Counter(wanted) == Counter(given)
    return len(wanted) == len(given) and _can_arrange(wanted, given, [])


def _sorts(query: str) -> bool:
    """Only an ORDER BY outside all parentheses orders the result."""
    depth = 0
    for mark in re.findall(r"[()]|\border\s+by\b", _TEXT_OR_COMMENT.sub(" ", query).lower()):
        if depth == 0 and mark.startswith("order"):
            return True
        depth += (mark == "(") - (mark == ")")
    return False


def _can_arrange(wanted: list[Row], left: list[Row], placed: list[Row]) -> bool:
    """Whether the columns `left` can follow those `placed` so as to give the wanted rows."""
    if not left:
        return True
    rows = Counter(zip(*wanted[: len(placed) + 1], strict=True))
    for column in dict.fromkeys(left):
        if Counter(zip(*placed, column, strict=True)) == rows:
            at = left.index(column)
            if _can_arrange(wanted, left[:at] + left[at + 1 :], [*placed, column]):
                return True
    return False

"""The rows that replies can belong to. Copies of a row are one task, and share its replies."""

import functools
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import xxhash

from verl_assets.records.values import to_json

Message = dict[str, Any]
_POSITION = ("split", "index")


class Task(msgspec.Struct, array_like=True):
    id: int
    split: str
    row: int
    """The first of its copies."""
    messages: list[Message]
    case: dict[str, Any]
    """The reward function's arguments, less the reply."""
    match: str | None
    """The row's value of `replies.match`."""
    prompt: int
    """Its `prompt_key`."""
    is_kept: bool
    """Whether a decision says that its ground truth is right."""

    @property
    def truth(self) -> Any:
        return self.case["ground_truth"]

    @property
    def question(self) -> str:
        asked = [message for message in self.messages if message["role"] == "user"]
        return str((asked or self.messages)[-1]["content"])


class Tasks:
    """Kept in a scratch database, so that memory does not grow with the prompts."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.get = functools.lru_cache(10_000)(self._get)
        database.execute("CREATE TABLE tasks (id INTEGER UNIQUE, body BLOB)")

    def add(
        self,
        split: str,
        rows: Sequence[int],
        prompts: Sequence[list[Message]],
        cases: Sequence[dict[str, Any]],
        matches: Sequence[str | None],
        media: Sequence[int],
        decisions: Sequence[str | None],
    ) -> list[int]:
        """Returns each row's task. Rows with other `media` hashes are other tasks."""
        tasks = []
        for row, messages, case, match, files, decision in zip(
            rows, prompts, cases, matches, media, decisions, strict=True
        ):
            info = {k: v for k, v in case["extra_info"].items() if k not in _POSITION}
            identity = to_json([split, messages, {**case, "extra_info": info}, match, files])
            facts = match, prompt_key(split, messages, files), decision == "keep"
            tasks.append(Task(short_hash(identity), split, row, messages, case, *facts))
        self.database.executemany(
            "INSERT OR IGNORE INTO tasks VALUES (?, ?)", ((t.id, to_json(t)) for t in tasks)
        )
        return [task.id for task in tasks]

    def __iter__(self) -> Iterator[Task]:
        for (body,) in self.database.execute("SELECT body FROM tasks ORDER BY rowid"):
            yield _DECODER.decode(body)

    def _get(self, task: int) -> Task:
        found = self.database.execute("SELECT body FROM tasks WHERE id = ?", (task,))
        return _DECODER.decode(found.fetchone()[0])


_DECODER = msgspec.json.Decoder(Task)


def prompt_key(split: str, messages: list[Message], media: int) -> int:
    """Return a number for a prompt that stays the same when its row is moved or relabelled."""
    return short_hash(to_json([split, messages, media]))


def short_hash(text: str) -> int:
    """Fits SQLite's integers."""
    return xxhash.xxh3_64_intdigest(text.encode()) >> 1

"""Deciding which task a record of replies belongs to. What is not certain is left unmatched."""

import functools
from collections import defaultdict
from typing import Any

import xxhash

from verl_assets.records.values import parsed, to_text
from verl_assets.replies.alignment import PromptPiece, normalised, pieces_of
from verl_assets.replies.files import Record
from verl_assets.replies.prompt_index import Fits, PromptIndex, TooManyError
from verl_assets.replies.tasks import Task, Tasks, short_hash

_MAX_REMEMBERED = 100_000
_MAX_SHARING = 10_000
_SEVERAL = (0, 0)
"""Stands for candidates that are too many to list."""


class Matcher:
    def __init__(self, tasks: Tasks, *, by_field: bool) -> None:
        """With `by_field`, a dumped prompt is searched for each task's `match` value."""
        self._tasks = tasks
        self._by_field = by_field
        self._known: dict[int, tuple[int, ...]] = {}
        self._frames: set[tuple[str, ...] | None] = {None}

    def candidates(self, records: list[Record]) -> list[tuple[int, ...]]:
        """For each record, the tasks that it fits equally well."""
        if len(self._known) > _MAX_REMEMBERED:
            self._known.clear()
        digests = [xxhash.xxh3_128_intdigest((r.prompt or "").encode()) for r in records]
        prompts = {d: r.prompt for d, r in zip(digests, records, strict=True) if r.prompt}
        self._search({d: prompt for d, prompt in prompts.items() if d not in self._known})
        return [
            self._with_value(record.match) if record.match else self._known.get(digest, ())
            for record, digest in zip(records, digests, strict=True)
        ]

    def narrowed(self, record: Record, candidates: tuple[int, ...]) -> tuple[int, ...]:
        """Tells candidates apart by whatever else the record holds."""
        if len(candidates) < 2 or candidates == _SEVERAL:
            return candidates
        tasks = list(map(self._tasks.get, candidates))
        if record.prompt:  # prompts that differ in their spacing alone
            tasks = [t for t in tasks if t.question.strip() in record.prompt] or tasks
        if record.truth is not None:
            tasks = [t for t in tasks if _is_same(t.truth, record.truth)] or tasks
        if record.splits:
            is_train = record.splits == "train"
            tasks = [t for t in tasks if (t.split == "train") == is_train] or tasks
        return tuple(task.id for task in tasks)

    def _search(self, prompts: dict[int, str]) -> None:
        found: dict[int, Fits] = {}
        for digest, prompt in prompts.items():
            try:
                found[digest] = self._index.search(normalised(prompt))
            except TooManyError:
                self._known[digest] = _SEVERAL
        self._learn(list(found.values()))
        for digest, fits in found.items():
            usable = {t: f for t, f in fits.items() if self._is_usable(f.frame, f.is_whole)}
            self._known[digest] = _best(usable)

    def _is_usable(self, frame: tuple[str, ...] | None, is_whole: bool) -> bool:
        if self._by_field and frame and is_whole:
            # What follows the value, and what precedes it: neither may continue its word.
            return not (frame[0][:1].isalnum() and frame[-1][-1:].isalnum())
        return frame in self._frames

    def _learn(self, found: list[Fits]) -> None:
        """What stands around most prompts, and around different ones, is the chat template."""
        framed: dict[tuple[str, ...] | None, list[int]] = defaultdict(list)
        for fits in found:
            for task in _best(fits)[:1]:
                framed[fits[task].frame].append(task)
        for frame, tasks in framed.items():
            if frame and len(set(tasks)) > 1 and 2 * len(tasks) > len(found):
                # A cut leaves only what follows the messages.
                self._frames.update(frame[:size] for size in range(1, len(frame) + 1))

    @functools.cached_property
    def _index(self) -> PromptIndex:
        return PromptIndex(self._tasks, self._pieces)

    def _pieces(self, task: Task) -> list[PromptPiece]:
        field = [{"role": "user", "content": task.match}]
        return pieces_of(field if self._by_field else task.messages)

    def _with_value(self, value: str) -> tuple[int, ...]:
        found = self._tasks.database.execute(self._value_query, (short_hash(value), _MAX_SHARING))
        return tuple(task for (task,) in found)

    @functools.cached_property
    def _value_query(self) -> str:
        sql = self._tasks.database
        sql.execute("CREATE TABLE matches (value INTEGER, task INTEGER)")
        values = ((short_hash(task.match), task.id) for task in self._tasks if task.match)
        sql.executemany("INSERT INTO matches VALUES (?, ?)", values)
        sql.execute("CREATE INDEX by_value ON matches (value, task)")
        return "SELECT task FROM matches WHERE value = ? LIMIT ?"


def _best(fits: Fits) -> tuple[int, ...]:
    """The tasks that account for most of the text. A whole prompt beats the end of a longer one."""
    best = max((fit[:2] for fit in fits.values()), default=None)
    return tuple(sorted(task for task, fit in fits.items() if fit[:2] == best))


def _is_same(truth: Any, logged: Any) -> bool:
    return bool(parsed(truth) == parsed(logged) or to_text(truth) == to_text(logged))

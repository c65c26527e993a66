"""Finding which tasks a dumped prompt may be, in time that does not grow with their number.

Messages are kept sorted by their reversed text. One lookup then gives the message that ends at a
position, and those of which a cut from the left leaves just that much.
"""

import functools
import itertools
import os
from collections.abc import Callable, Iterator

from verl_assets.replies.alignment import ANCHOR, MIN_REMAINDER, Fit, PromptPiece, fit
from verl_assets.replies.tasks import Task, Tasks, short_hash

Fits = dict[int, Fit]
"""By task."""

_FEW = 8
_MANY = 500
_MAX_LOOKUPS = 200
_LAST_CHARACTER = "\U0010ffff"


class TooManyError(Exception):
    """What is left of the prompt is common to more tasks than are worth comparing."""


class PromptIndex:
    def __init__(self, tasks: Tasks, pieces_of: Callable[[Task], list[PromptPiece]]) -> None:
        self._sql = tasks.database
        self._pieces = functools.lru_cache(10_000)(lambda task: pieces_of(tasks.get(task)))
        self._endings: set[str] = set()
        self._beginnings: set[str] = set()
        self._sql.executescript(
            """
            CREATE TABLE backwards (text TEXT PRIMARY KEY) WITHOUT ROWID;
            CREATE TABLE holders (piece INTEGER, is_last INTEGER, task INTEGER);
            """
        )
        for task in tasks:
            texts = [piece.text for piece in pieces_of(task)]
            for text in set(texts):
                self._sql.execute("INSERT OR IGNORE INTO backwards VALUES (?)", (text[::-1],))
                holder = short_hash(text), text == texts[-1], task.id
                self._sql.execute("INSERT INTO holders VALUES (?, ?, ?)", holder)
                self._endings.add(text[-ANCHOR:])
        self._sql.execute("CREATE INDEX by_piece ON holders (piece, is_last, task)")
        self._sizes = sorted(set(map(len, self._endings)))

    def search(self, text: str) -> Fits:
        """Stops at the first tasks that fit within a known chat template."""
        fits: Fits = {}
        for found in itertools.chain(self._from_the_end(text), self._cut_on_the_right(text)):
            fits |= found
            if any(one.frame is None for one in found.values()):
                break
        return fits

    def _from_the_end(self, text: str) -> Iterator[Fits]:
        ends = (
            end
            for end in range(len(text), 0, -1)
            for size in self._sizes
            if text[max(end - size, 0) : end] in self._endings
        )
        common: list[list[str]] = []
        for end in itertools.islice(ends, _MAX_LOOKUPS):
            pieces = self._ending(text[:end][::-1])
            holders = self._holders(pieces, _FEW)
            if len(holders) <= _FEW:
                yield self._fits(holders, text)
            elif common or self._holders(pieces, 0, only_last=True):
                common.append(pieces)
        if common:
            holders = min((self._holders(pieces, _MANY) for pieces in common), key=len)
            if len(holders) > _MANY:
                raise TooManyError
            yield self._fits(holders, text)

    def _ending(self, backwards: str) -> list[str]:
        """The messages that were cut to this text, or else the longest that it ends with."""
        found = []
        if len(backwards) >= ANCHOR:
            found = [text[::-1] for text in self._starting("backwards", backwards)]
        while backwards:
            query = "SELECT text FROM backwards WHERE text <= ? ORDER BY text DESC LIMIT 1"
            (before,) = self._sql.execute(query, (backwards,)).fetchone() or ("",)
            if backwards.startswith(before):
                return [before[::-1], *found] if before else found
            backwards = os.path.commonprefix([before, backwards])
        return found

    def _cut_on_the_right(self, text: str) -> Iterator[Fits]:
        """Earlier releases of verl had `data.truncation=right`."""
        if not self._beginnings:
            self._index_forwards()
        starts = (
            start
            for start in range(len(text) - MIN_REMAINDER + 1)
            if text[start : start + ANCHOR] in self._beginnings
        )
        for start in itertools.islice(starts, _MAX_LOOKUPS):
            holders = self._holders(self._starting("forwards", text[start:]), _MANY)
            if len(holders) > _MANY:
                raise TooManyError
            fits = {}
            for task in holders:
                pieces = self._pieces(task)
                at = next(i for i, p in enumerate(pieces) if p.text.startswith(text[start:]))
                if found := fit([*pieces[:at], PromptPiece(pieces[at].role, text[start:])], text):
                    fits[task] = found._replace(is_whole=False)
            yield fits

    def _index_forwards(self) -> None:
        self._sql.execute("CREATE TABLE forwards (text TEXT PRIMARY KEY) WITHOUT ROWID")
        self._beginnings.add("")
        for (backwards,) in self._sql.execute("SELECT text FROM backwards"):
            self._sql.execute("INSERT INTO forwards VALUES (?)", (backwards[::-1],))
            self._beginnings.add(backwards[::-1][:ANCHOR])

    def _starting(self, table: str, start: str) -> list[str]:
        query = f"SELECT text FROM {table} WHERE text >= ? AND text < ? LIMIT ?"
        found = self._sql.execute(query, (start, start + _LAST_CHARACTER, _MANY + 1))
        return [text for (text,) in found]

    def _holders(self, pieces: list[str], most: int, *, only_last: bool = False) -> set[int]:
        """More than `most` only to show that there are more."""
        query = "SELECT task FROM holders WHERE piece = ? AND is_last >= ? LIMIT ?"
        tasks: set[int] = set()
        for piece in pieces:
            found = self._sql.execute(query, (short_hash(piece), only_last, most + 1))
            tasks.update(task for (task,) in found)
            if len(tasks) > most:
                break
        return tasks

    def _fits(self, tasks: set[int], text: str) -> Fits:
        return {task: found for task in tasks if (found := fit(self._pieces(task), text))}

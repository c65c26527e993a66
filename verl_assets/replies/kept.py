"""Some graded replies of each prompt, which stay in the work folder for `show`."""

import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

KEPT_REPLIES = "graded_replies.sqlite"
MOST_KEPT = 32


class GradedReply(NamedTuple):
    text: str
    step: int | None
    score: float | None
    """None for a reply that could not be scored."""
    is_paid: bool
    ground_truth: str
    """What it was graded against."""


class KeptReplies:
    """Writes the first replies of each prompt into a database of their own."""

    def __init__(self, database: sqlite3.Connection, file: Path) -> None:
        self._sql, self._counts = database, Counter[int]()
        database.execute("ATTACH ? AS kept", (str(file),))
        database.executescript(
            f"""
            PRAGMA kept.journal_mode = OFF; PRAGMA kept.synchronous = OFF;
            CREATE TABLE kept.replies (prompt, answer, {", ".join(GradedReply._fields)});
            """
        )

    def add(self, prompt: int, answer: str | None, reply: GradedReply) -> None:
        """`answer` is the key of the answer that the reply states."""
        self._counts[prompt] += 1
        if self._counts[prompt] <= MOST_KEPT:
            row = prompt, answer, *reply
            self._sql.execute("INSERT INTO kept.replies VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def finish(self) -> None:
        self._sql.executescript("CREATE INDEX kept.by_prompt ON replies (prompt)")

    def sides(self, prompt: int, answer: str) -> tuple[list[str], list[str]]:
        """Return the scored replies that state `answer`, and the others, the paid ones first."""
        query = (
            "SELECT text, answer FROM kept.replies WHERE prompt = ? AND score IS NOT NULL "
            "ORDER BY is_paid DESC, rowid"
        )
        found = dict(self._sql.execute(query, (prompt,)).fetchall())
        agreeing = [text for text, stated in found.items() if stated == answer]
        return agreeing, [text for text in found if text not in agreeing]


def replies_to(prompt: int, file: Path) -> list[GradedReply]:
    """Return what the last grading kept for a prompt."""
    if not file.exists():
        return []
    query = f"SELECT {', '.join(GradedReply._fields)} FROM replies WHERE prompt = ? ORDER BY rowid"
    with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as database:
        found = [GradedReply(*row) for row in database.execute(query, (prompt,))]
    return [reply._replace(is_paid=bool(reply.is_paid)) for reply in found]

"""The labels file: one decision about one row on each line, as JSON."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from verl_assets.errors import RecipeError

Kind = Literal["answer", "keep", "drop"]
Identity = tuple[str | None, tuple[tuple[str, str | None], ...], str | None, str | None]


class Decision(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What was decided about a row, and the content by which that row is found again."""

    decision: Kind
    answer: str | None = None
    """The right answer, as the user wrote it."""
    was: str | None = None
    """The answer that the source gave. None where it gave no usable one."""
    why: str = ""
    split: str | None = None
    """None where `test_size` draws the splits, since a row may then move between them."""
    row: dict[str, str | None]
    """The source's fields that the prompt is made from."""
    media: str | None = None
    """A hash of the row's images, videos and audio."""

    def __post_init__(self) -> None:
        if (self.decision == "answer") != (self.answer is not None):
            raise ValueError('`answer` goes with "decision": "answer", and with no other')

    @property
    def identity(self) -> Identity:
        """Equal for two decisions about the same row."""
        return self.split, tuple(sorted(self.row.items())), self.media, self.was

    @property
    def question(self) -> str:
        return "\n".join(filter(None, self.row.values()))

    @property
    def in_words(self) -> str:
        what = {"keep": "kept", "drop": "dropped"}.get(self.decision)
        what = what or f"corrected from {self.was or 'no answer'} to {self.answer}"
        return f"{what}: {self.why}" if self.why else what


def read_decisions(file: Path) -> dict[int, Decision]:
    """Return the file's decisions by line number. A file that does not exist has none."""
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except FileNotFoundError:
        return {}
    except (OSError, UnicodeDecodeError) as error:
        raise RecipeError(f"Cannot read the labels in {file}: {error}") from None
    decisions: dict[int, Decision] = {}
    first_lines: dict[Identity, int] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            decision = msgspec.json.decode(line, type=Decision)
        except msgspec.DecodeError as error:
            raise RecipeError(f"{file}, line {number}, is not a decision: {error}") from None
        first = first_lines.setdefault(decision.identity, number)
        earlier = decisions.setdefault(first, decision)
        if (earlier.decision, earlier.answer) != (decision.decision, decision.answer):
            raise RecipeError(
                f"{file}: lines {first} and {number} decide differently about one row. "
                "Delete one of them."
            )
    return decisions


def encode_decisions(decisions: Iterable[Decision]) -> bytes:
    lines = (msgspec.json.format(msgspec.json.encode(each), indent=0) for each in decisions)
    return b"".join(line + b"\n" for line in lines)

"""Whether a text from a dump is a given prompt, after a chat template and perhaps a cut.

The template is not known. Its usual words are, and `Fit.frame` lets a caller learn any others.
"""

import re
import unicodedata
from typing import NamedTuple

from verl_assets.replies.tasks import Message

ANCHOR = 8
"""Characters from one end of a message, by which it is looked for."""
MIN_REMAINDER = 16
"""Less of a prompt than this, left by a cut, proves nothing."""

# What a tokenizer's `clean_up_tokenization_spaces` removes.
_LOOSE_SPACE = re.compile(r" (?=[.?!,']|n't)|(?<=') ")
NOT_DUMPED = re.compile(r"<(?:image|video|audio)>|<\|\w+\|>")
_OPEN, _CLOSE = r"[<\[|\uff5c#/ ]*", r"[>\]|\uff5c: ]*"
_ASKS = r"(?:user|human|inst|instruction|(?:question|problem|\bq):)"
_ANSWERS = r"(?:assistant|model\b|/inst|response|ai\b|bot\b|think>|(?:answer|a):)"
_TOKEN = r"<[|\uff5c][\w\u2581]+[|\uff5c]>"
_LEAD = re.compile(rf"(?:{_ASKS}{_CLOSE}|{_TOKEN} ?)$", re.IGNORECASE)
_TRAIL = re.compile(rf"{_OPEN}{_ANSWERS}| ?{_TOKEN}", re.IGNORECASE)
_BETWEEN = re.compile(
    rf"(?:{_TOKEN}|{_ASKS}|{_ANSWERS}|system|sys|tool|_response|[<>\[\]|\uff5c#/: ])*+",
    re.IGNORECASE,
)
_TOOLS = re.compile(r"tool|function|\"parameters\"", re.IGNORECASE)
_SYSTEM = re.compile(rf"{_OPEN}system", re.IGNORECASE)


class PromptPiece(NamedTuple):
    """A message, or its text between two images."""

    role: str
    text: str


class Fit(NamedTuple):
    covered: int
    """How many of the text's characters are the prompt's own."""
    is_whole: bool
    frame: tuple[str, ...] | None
    """What stands around the messages, if that is not a known chat template's."""


def normalised(text: str) -> str:
    """Without the differences that templates and tokenizers make."""
    plain = " ".join(unicodedata.normalize("NFKC", text).split())
    return _LOOSE_SPACE.sub("", plain).strip("\ufffd ")


def pieces_of(messages: list[Message]) -> list[PromptPiece]:
    pieces = []
    for message in messages:
        role, content = message["role"], message["content"] or ""
        # Templates drop the reasoning of earlier turns.
        content = content.rpartition("</think>")[2] if role == "assistant" else content
        pieces += [
            PromptPiece(role, text) for text in map(normalised, NOT_DUMPED.split(content)) if text
        ]
    return pieces


def fit(pieces: list[PromptPiece], text: str) -> Fit | None:
    """Finds the messages from the last to the first, since verl cuts from the left."""
    end, covered = len(text), 0
    odd: list[str] = []
    for piece in reversed(pieces):
        start = text.rfind(piece.text, 0, end)
        stop = start + len(piece.text) if start >= 0 else _remainder(piece.text, text[:end])
        gap = text[stop:end]
        if not stop and not (covered and _is_cut_between(gap)):
            return None
        if stop and not (_is_between(gap) if covered else _is_trail(gap)):
            odd.append(gap[:40])
        if start < 0:
            is_enough = covered + stop >= MIN_REMAINDER
            return Fit(covered + stop, False, tuple(odd) or None) if is_enough else None
        end, covered = start, covered + len(piece.text)
    # A template may write anything ahead of a system message, such as the date.
    if pieces[0].role != "system" and not _is_lead(text[:end]):
        odd.append(text[:end][-12:])
    return Fit(covered, True, tuple(odd) or None)


def _remainder(piece: str, text: str) -> int:
    """The length of the end of `piece` with which `text` begins."""
    stop = min(len(text), len(piece))
    while (at := text.rfind(piece[-ANCHOR:], 0, stop)) >= 0:
        stop = at + len(piece[-ANCHOR:])
        if piece.endswith(text[:stop]):
            return stop
        stop -= 1
    return next((size for size in range(ANCHOR, 0, -1) if piece.endswith(text[:size])), 0)


def _is_lead(gap: str) -> bool:
    return "user".endswith(gap.strip()) or bool(_LEAD.search(gap[-40:]))


def _is_trail(gap: str) -> bool:
    return "assistant".startswith(gap.strip()) or bool(_TRAIL.match(gap))


def _is_between(gap: str) -> bool:
    return bool(_BETWEEN.fullmatch(gap) or (_TOOLS.search(gap) and _is_lead(gap)))


def _is_cut_between(gap: str) -> bool:
    """Whether a text can begin so after a cut that took a whole message."""
    is_fragment = any(role.endswith(gap.strip()) for role in ("user", "assistant"))
    return is_fragment or (not _SYSTEM.match(gap) and _is_between(gap))

"""The ways in which a reply marks an answer, and the text that stands near a mark."""

from enum import Enum
from typing import NamedTuple

NEARBY = 200
"""How many characters beside a mark are read for what they say of it."""


class Place(Enum):
    """How a reply marks an answer."""

    TAGS = "<answer>"
    BOX = "\\boxed"
    HASHES = "####"
    LABEL = "Answer:"
    PHRASE = "answer is"
    PROSE = ""
    """No marker: the reply's closing words."""


class Mark(NamedTuple):
    """One marked answer, and where in the reply it stands."""

    text: str
    places: tuple[Place, ...]
    """The outermost first: `Answer: \\boxed{4}` has two."""
    start: int
    end: int


def text_before(reply: str, position: int) -> str:
    return reply[max(position - NEARBY, 0) : position]

"""The words, sentences and lines of a reply. Each function takes time linear in the text."""

import re
import string
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Literal

Relation = Literal["less than", "at least"]

PUNCTUATION = string.punctuation + "\u2018\u2019\u201c\u201d\u2013\u2014\u2026"
_NO_PUNCTUATION = str.maketrans("", "", PUNCTUATION)
_WORD = re.compile(r"\w+(?:[-'\u2019.]\w+)*")
_ABBREVIATION = re.compile(r"(?i:mrs?|ms|dr|prof|st|vs|jr|sr|inc|ltd)|[A-Z]|(?:\w\.)+\w")
_CLOSERS = "\"')]\u201d\u2019*"


class Constraints(dict[str, Callable[..., bool]]):
    """Those of one benchmark, by id."""

    def named(self, name: str) -> Callable[[Any], Any]:
        """A decorator that enters a function under an id."""
        return lambda function: self.setdefault(name, function)


def holds(count: int, relation: Relation, bound: int) -> bool:
    return count < bound if relation == "less than" else count >= bound


def same(one: str, other: str) -> bool:
    """Whether two texts differ only in case and in the space around them."""
    return one.strip().lower() == other.strip().lower()


def words(text: str) -> list[str]:
    """Without the punctuation around them. `well-known` and `don't` are one word each."""
    return _WORD.findall(text)


def bare_words(text: str) -> list[str]:
    """What lies between spaces, in lower case and with all punctuation taken out."""
    return text.lower().translate(_NO_PUNCTUATION).split()


def occurrences(word: str, text: str) -> int:
    """How often it stands in the text as a whole word, in any case."""
    return len(re.findall(rf"(?<!\w){re.escape(word.strip())}(?!\w)", text, re.IGNORECASE))


def lines(text: str) -> list[str]:
    """Those that are not blank."""
    return [line for line in text.split("\n") if line.strip()]


def pieces(text: str, separator: str) -> list[str]:
    """What a separator divides the text into. Nothing, if it stands twice in a row."""
    found = [piece.strip() for piece in text.split(separator)]
    return list(filter(None, found)) if all(found[1:-1]) else []


def sentences(text: str) -> list[str]:
    """A sentence ends in `.`, `!` or `?` before a space. A line break alone does not end one."""
    found, start = [], 0
    tokens = list(re.finditer(r"\S+", text))
    for token, following in pairwise(tokens):
        if _ends_sentence(token[0], following[0]):
            found.append(text[start : token.end()].strip())
            start = token.end()
    return [*found, text[start:].strip()] if tokens else []


def final_mark(sentence: str) -> str:
    """Its last character before any closing quotes and brackets."""
    return sentence.rstrip(_CLOSERS)[-1:]


def _ends_sentence(token: str, following: str) -> bool:
    if final_mark(token) != ".":
        return final_mark(token) in ("!", "?")
    stem = token.rstrip(_CLOSERS)[:-1].lstrip("\"'([*")
    is_ordinal = stem.isdigit() and following.islower()
    is_numbering = stem.lower() == "no" and following[0].isdigit()
    return not (_ABBREVIATION.fullmatch(stem) or stem.endswith(".") or is_ordinal or is_numbering)

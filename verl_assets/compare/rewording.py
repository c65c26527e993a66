"""Whether two similar texts are one question in other words, or two questions of one pattern.

A rewording keeps the numbers and the formulas, and changes the words around them.
"""

import itertools
import re
from collections.abc import Callable, Iterable

from verl_assets.compare.terms import NUMBER, terms_of

Weigh = Callable[[Iterable[str]], float]
"""Adds up the squared rarities of some terms. A rarity is at most 1."""

WITH_ANSWER = 0.5
"""The least likeness of a rewording that has the same answer."""
WITHOUT_ANSWER = 0.8
"""The same where the answers prove nothing, such as letters, or yes and no."""
_MOST_EVIDENCE = 4
_NEGATIONS = frozenset(terms_of("not never except cannot"))
_DIGITS = re.compile(r"[\d.,]+")
_SENTENCE_END = re.compile(r"(?<=[.?!])\s|[\n\u3002\uff1f\uff01]")
_OPTION_LETTER = re.compile(r"(?m)^ ?\(?[a-z][.)] ")
_LAYOUT = re.compile(r"\\(?:left|right|displaystyle|[,;! ()\[\]])|[{}$]|(?<=\\)[dt](?=frac)")
_PROSE = re.compile(
    r"(?<![\\a-z])[a-z]{3,}|\b(?:an|as|at|be|by|if|in|is|it|of|on|or|so|to|we)\b"
    r"|[^\x00-\x7f\u2200-\u22ff\u00d7\u00f7]|[,.?;:](?!\d)"
)
_OPERATOR = re.compile(r"[=+^<>*\\|\u00d7\u00f7\u2200-\u22ff]|\w[-(]\w")


def is_rewording(first: str, second: str, weigh: Weigh, *, answer_tells: bool) -> bool:
    """`answer_tells` says that both have one answer, which two questions seldom share by chance."""
    if not _are_alike(first, second, weigh, answer_tells):
        return False
    if _has_other_facts(first, second) and _has_other_facts(second, first):
        return False
    if not answer_tells and _is_negated(first) != _is_negated(second):
        return False
    mine, theirs = _sentences(first), _sentences(second)
    if mine <= theirs or theirs <= mine:
        return True
    # A passage or an instruction that both quote says nothing of what each asks about it.
    rests = " ".join(sorted(mine - theirs)), " ".join(sorted(theirs - mine))
    if answer_tells:
        asked, other = (set(terms_of(rest)) for rest in rests)
        return not mine & theirs or _cosine(asked, other, weigh) > 0.4
    is_template = _share_in_order(first, second) > 0.6 and terms_of(first) != terms_of(second)
    return not is_template and _are_alike(*rests, weigh, answer_tells)


def _are_alike(first: str, second: str, weigh: Weigh, answer_tells: bool) -> bool:
    """Judge by the TF-IDF cosine, raised by shared numbers and by the rare terms behind it."""
    mine, theirs = set(terms_of(first)), set(terms_of(second))
    numbers = {term for term in mine | theirs if term[0] == NUMBER}
    agreement = len(numbers & mine & theirs) / max(len(numbers), 2) if numbers else answer_tells / 2
    evidence = min(weigh(mine & theirs), _MOST_EVIDENCE)
    likeness = _cosine(mine, theirs, weigh) * (0.5 + agreement) * evidence**0.5
    return bool(likeness >= (WITH_ANSWER if answer_tells else WITHOUT_ANSWER))


def _is_negated(text: str) -> bool:
    return not _NEGATIONS.isdisjoint(terms_of(text))


def _cosine(mine: set[str], theirs: set[str], weigh: Weigh) -> float:
    return float(weigh(mine & theirs) / ((weigh(mine) * weigh(theirs)) ** 0.5 or 1))


def _has_other_facts(text: str, other: str) -> bool:
    """Whether `text` has a number in digits, or a formula, that `other` lacks."""
    if not set(terms_of(" ".join(_DIGITS.findall(text)))) <= set(terms_of(other)):
        return True
    text, other = (_LAYOUT.sub("", each.lower()) for each in (text, other))
    pieces = ("".join(piece.split()).strip("-") for piece in _PROSE.split(text))
    other = "".join(other.split())
    return any(piece not in other for piece in pieces if _OPERATOR.search(piece))


def _sentences(text: str) -> set[str]:
    """Return the text's sentences and lines, without the letters of any options."""
    sentences = _SENTENCE_END.split(_OPTION_LETTER.sub("", text.lower()))
    return {" ".join(sentence.split()) for sentence in sentences} - {""}


def _share_in_order(first: str, second: str) -> float:
    """Return the share of adjacent words that both have, which is high for one template."""
    mine, theirs = (set(itertools.pairwise(text.lower().split())) for text in (first, second))
    return len(mine & theirs) / max(min(len(mine), len(theirs)), 1)

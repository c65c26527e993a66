"""A lenient reading of a reply's final answer, to hold against what the reward paid.

The ground truth says only what kind of answer to look for. A reply that lists several numbers is
therefore not read as right because one of them is.
"""

import functools
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from verl_assets.replies.answer_spans import spans, visible
from verl_assets.replies.spellings import NUMBER, math_key, number_key, text_key, undecorated
from verl_assets.shipped.marks import Place
from verl_assets.shipped.maths.copies import is_unevaluated
from verl_assets.shipped.maths.question import Question
from verl_assets.shipped.maths.spelling import NUMBER_WORDS, tidy
from verl_assets.shipped.replies import final_answers

HEDGE = "several answers"
"""The key of a reply that offers more than one."""

_BOLD = re.compile(r"\*\*(.+?)\*\*")
_INLINE_MATH = re.compile(r"\$\$?([^$]+)\$|\\[(\[](.+?)\\[)\]]")
_ASIDE = re.compile(r"\([^()]*[a-zA-Z]{2}[^()]*\)|(?<=[0-9a-z] )\([^()]*\)|(?<=m)\^[23]|:00\b")
_FORMULA = re.compile(r"\\[a-z]|\^|[0-9][a-fi-kn-rt-z]\b|[\w)] ?[+*] ?[0-9(]|[0-9] ?- ?[0-9]")
_EITHER = re.compile(r"[0-9],? (?:or|and/or) (?:maybe |perhaps |possibly )?-?[0-9]")
_WORD = re.compile(r"(?<![\\a-zA-Z])[a-zA-Z]{3}")
_LETTER = re.compile(r"\(?([A-Z])\)?")
_LETTERS = re.compile(
    r"\(([A-Za-z])\)|^[* ]*([A-Za-z])(?:[.):*]|$)"
    r"|(?<![\w'.-])([B-HJ]|A(?! (?!is |or |and )[a-z]))(?![\w'-])"
)
_VALUES = re.compile(r"[-+0-9./ei,()\[\]]+")
_DOUBT = re.compile(r"\b(?:not|or|nor|never|neither)\b|n't\b")
_SHORT_REPLY_WORDS = 5


class Answer(NamedTuple):
    key: str
    """The same for all spellings of one answer."""
    text: str
    place: Place
    span: str
    """All that stood in that place."""


class Reader:
    """Reads the replies to one prompt. This one looks for text, such as a name."""

    is_exact = False
    """Whether two keys that differ are surely two answers."""

    def __init__(self, truths: Sequence[str], prompt: str) -> None:
        self.prompt, self.truths = prompt, truths
        self.keys = {self.key(truth) for truth in truths}

    def key(self, text: str) -> str:
        return text_key(text)

    def read(self, reply: str) -> Answer | None:
        body = visible(reply)
        for place, span in spans(body):
            if found := self.find(place, span):
                key = found[0] if self._stands(found[0], place, span, body) else HEDGE
                return Answer(key, found[1], place, span)
        return None

    def _stands(self, key: str, place: Place, span: str, body: str) -> bool:
        """An answer that is taken back, hedged or copied from the question is not right."""
        if place is Place.PROSE or key not in self.keys:
            return True
        answers = final_answers(body, (place,))
        others = (self.find(place, answer) for answer in answers[1:])
        is_alone = bool(answers) and all(other is None or other[0] == key for other in others)
        return is_alone and (span in self.truths or not self.is_copy(span))

    def is_copy(self, span: str) -> bool:
        return False

    def find(self, place: Place, span: str) -> tuple[str, str] | None:
        """The key and the text of the answer that a span gives."""
        text = (_BOLD.findall(span) or [span])[-1].strip()
        text = undecorated(text) if place == Place.BOX else text
        key = self.key(text)
        if place != Place.PROSE or text != span.strip() or key in self.keys:
            return (key, text) if key else None
        # A sentence gives no way to tell its answer from its other words, except by the truth.
        for truth in sorted(self.keys):
            is_new = truth not in text_key(self.prompt)
            if is_new and _has_words(key, truth) and not _DOUBT.search(key):
                return truth, truth
        return (key, text) if 0 < len(key.split()) <= _SHORT_REPLY_WORDS else None

    def may_be_right(self, reply: str) -> bool:
        """Whether the reply may be right, although `read` does not find it so."""
        closing = text_key(_closing(reply))
        return any(_has_words(closing, truth) for truth in self.keys)


class LetterReader(Reader):
    is_exact = True

    def key(self, text: str) -> str:
        return undecorated(text).strip("()")

    def find(self, place: Place, span: str) -> tuple[str, str] | None:
        text = undecorated(span)
        letters = ["".join(groups).upper() for groups in _LETTERS.findall(text)]
        if len(set(letters)) > 1:
            return (HEDGE, text) if re.search(r"\b(?:or|and)\b|,", text) else None
        is_denied = place == Place.PROSE and re.search(r"\b(?:not|incorrect|wrong)\b", text)
        return (letters[0], letters[0]) if letters and not is_denied else None

    def may_be_right(self, reply: str) -> bool:
        # A reply that names no letter may give the right option in words.
        answer = self.read(reply)
        return answer is None or answer.key == HEDGE


class NumberReader(Reader):
    is_exact = True

    def key(self, text: str) -> str:
        return math_key(text)

    @functools.cached_property
    def given(self) -> set[str]:
        """The prompt's own numbers, which a closing sentence often repeats."""
        return _numbers(self.prompt)

    def find(self, place: Place, span: str) -> tuple[str, str] | None:
        if span.isascii() and span.isdigit():
            return span.lstrip("0") or "0", span
        bold = [text for text in _BOLD.findall(span) if NUMBER.search(text)]
        text = undecorated(bold[-1] if len(bold) == 1 else span).replace("**", "")
        text = text.rpartition("=")[2].strip()
        text = bare if NUMBER.search(bare := _ASIDE.sub("", text)) else text
        if _FORMULA.search(text) and (place == Place.BOX or not _WORD.search(text)):
            return math_key(text), text
        numbers = {number_key(match): match[0] for match in NUMBER.finditer(text)}
        if not numbers:
            word = text_key(text).partition(" ")[0]
            if place != Place.PROSE and word in NUMBER_WORDS:
                return NUMBER_WORDS[word], word
            return (math_key(text), text) if place == Place.BOX and text else None
        key = self._stated(list(numbers), place, text)
        return key, numbers.get(key, text)

    def is_copy(self, span: str) -> bool:
        if NUMBER.fullmatch(undecorated(span)) or _WORD.search(span):
            return False
        return is_unevaluated(tidy(span), tidy(self.truths[0]), Question(self.prompt))

    def _stated(self, keys: list[str], place: Place, text: str) -> str:
        if len(keys) == 1:
            return keys[0]
        if _EITHER.search(text) or not _WORD.search(text):
            return HEDGE
        if place != Place.PROSE and NUMBER.match(text):
            return keys[0] if self.given.issuperset(keys[1:]) else HEDGE
        return ([key for key in keys if key not in self.given] or keys)[-1]

    def may_be_right(self, reply: str) -> bool:
        said = _numbers(_closing(reply))
        return any(_is_near(truth, key) for truth in self.keys for key in said)


class MathReader(NumberReader):
    is_exact = False

    def find(self, place: Place, span: str) -> tuple[str, str] | None:
        inline = ["".join(groups) for groups in _INLINE_MATH.findall(span)]
        if place != Place.BOX and inline and _WORD.search(_INLINE_MATH.sub("", span)):
            span = inline[-1]
        elif place == Place.PROSE and _WORD.search(span):
            return super().find(place, span)
        key = math_key(span)
        if key not in self.keys and span.count("=") and "," not in span:
            key = math_key(span.rpartition("=")[2])
        return (key, span.rstrip(" .")) if key else None

    def may_be_right(self, reply: str) -> bool:
        answer = self.read(reply)
        # An interval may be an inequality, and a ratio a fraction: only values surely differ.
        if answer is None or not all(map(_VALUES.fullmatch, (answer.key, *self.keys))):
            return True
        return any(_is_near(truth, answer.key) for truth in self.keys)


def reader_for(truths: Sequence[str], prompt: str, *, is_math: bool) -> Reader:
    plain = [undecorated(truth) for truth in truths]
    if all(map(NUMBER.fullmatch, plain)):
        return NumberReader(truths, prompt)
    if all(map(_LETTER.fullmatch, plain)):
        return LetterReader(truths, prompt)
    is_words = all(re.fullmatch(r"[^\W\d]{3,}(?: [^\W\d]+)*", text) for text in plain)
    if is_math and not is_words:
        return MathReader([truth[:300] for truth in truths], prompt)
    return Reader(plain if is_math else truths, prompt)


def _closing(reply: str) -> str:
    return " ; ".join(span for _, span in spans(visible(reply)))


def _numbers(text: str) -> set[str]:
    return set(map(number_key, NUMBER.finditer(undecorated(text))))


def _has_words(text: str, words: str) -> bool:
    return words in text and bool(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text))


def _is_near(truth: str, key: str) -> bool:
    """The same number, rounded or as a percentage."""
    if truth == key or (truth.isdigit() and key.isdigit()):
        return truth == key
    try:
        wanted, said = Fraction(truth), Fraction(key)
    except (ValueError, ZeroDivisionError):
        return False
    return any(
        abs(said - wanted * scale) * 100 <= abs(said) for scale in (1, 100, Fraction(1, 100))
    )

"""The options of a multiple-choice question, in whichever shape a dataset keeps them."""

import functools
import hashlib
import re
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

import pyarrow as pa

from verl_assets.errors import RowError
from verl_assets.recipe.reward import Reward
from verl_assets.records.batch import Batch, Problems
from verl_assets.records.values import is_null, to_text
from verl_assets.scorers.base import without_zero_fraction
from verl_assets.scorers.literals import structure
from verl_assets.templates.template import field_or_template

_TEXT_KEYS = ("text", "value", "content")
_LABEL_KEYS = ("label", "key")
_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")
_MARK = re.compile(r"\(?([A-Za-z]) ?[.):]\s*")
_RUN_OF_LETTERS = re.compile("(?=..)A?B?C?D?E?F?G?H?I?J?")
_ABOUT_THE_OTHERS = re.compile(
    r"(?i)^(?:all|none|both|neither|any|either|each) (?:of )?(?:the )?"
    r"(?:(?:answers|options|choices) )?(?:above|these|them|previous|preceding|foregoing|others?$"
    r"|other (?:answers|options|choices))|^(?:以上|上述|上記)"
)
_FIRST_MARK = re.compile(r"(\(?)([Aa])( ?[.):])")


@dataclass(frozen=True)
class AnswerOptions:
    texts: tuple[str, ...] = ()
    """In the order of their letters."""
    labels: tuple[str, ...] = ()
    """What the source calls each, such as `1`."""
    right: int | None = None
    """Where a shuffle put the right one."""

    def listing(self) -> str:
        """The value of `verl.choices`."""
        if not 2 <= len(self.texts) <= len(ascii_uppercase):
            raise RowError("bad_choices", f"found {len(self.texts)} options, and needs 2 to 26")
        return "\n".join(map("{}. {}".format, ascii_uppercase, self.texts))

    def letter_of(self, answer: Any, first: int | None = None) -> str:
        """An answer given as an option's letter, label, number or text, as its letter.

        An answer that names several options gives all their letters, in order.
        """
        text, letters = _text(answer), ascii_uppercase[: len(self.texts) or None]
        places = self._places(text, first) if self.right is None else {self.right}
        if not places and (items := _items(answer)):
            return "".join(sorted({self.letter_of(item, first) for item in items}))
        found = [at for at in places if 0 <= at < len(letters)]
        if len(found) != 1:
            problem = "could mean several" if found else "is none"
            hint = "" if first is not None else " (for numbers, set `reward.first_choice`)"
            raise RowError("unmatchable_answer", f"{text[:80]!r} {problem} of the choices{hint}")
        if self.texts and not self.texts[found[0]]:
            raise RowError("unmatchable_answer", f"the right option, {letters[found[0]]}, is empty")
        return letters[found[0]]

    def _places(self, text: str, first: int | None) -> set[int]:
        number = without_zero_fraction(text)
        if first is not None and re.fullmatch("[0-9]{1,3}", number):
            return {int(number) - first}
        places = {at for at, option in enumerate(self.texts) if option == text}
        places |= {at for at, label in enumerate(self.labels) if label == number}
        if mark := _LETTER.fullmatch(text) or _MARK.match(text):
            at, rest = ascii_uppercase.index(mark[1].upper()), text[mark.end() :]
            # Labels such as F, G, H, J are not the letters that the options get.
            if (not rest or self.texts[at : at + 1] == (rest,)) and text not in self.labels:
                places.add(at)
        return places


def _items(answer: Any) -> list[Any]:
    """Returns the parts of a list, of `A and C`, of `1, 3` or of `AC`. Other answers have none."""
    if isinstance(items := structure(answer), list):
        return items
    text = _text(answer)
    if _RUN_OF_LETTERS.fullmatch(text):
        return list(text)
    parts = re.split(r"\s*(?:,? and |[,;&\u3001\uff0c ])\s*", text)
    return parts if parts[1:] and all(re.fullmatch(r"\(?\w\)?", part) for part in parts) else []


def options_of(value: Any) -> AnswerOptions:
    """From a list, `{text, label}` in either nesting, a mapping by label, or `A) 4 B) 7`.

    A value of any other shape has no options.
    """
    value = structure(value)
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = {key: [item.get(key) for item in value] for key in value[0]}
    if isinstance(value, dict):
        return _from_mapping(value)
    if isinstance(value, str):
        return AnswerOptions(_split(value.strip()))
    texts = [_text(item) for item in value] if isinstance(value, list) else []
    while texts and not texts[-1]:  # a table has as many columns as its longest question
        texts.pop()
    return AnswerOptions(_unmarked(texts))


def row_options(reward: Reward, batch: Batch, problems: Problems) -> list[AnswerOptions]:
    """Each row's options, or None for a row with a problem."""
    if reward.distractors:
        rights = _values(str(reward.answer), batch, problems)
        wrongs = _values(reward.distractors, batch, problems)
        shuffle = functools.partial(_shuffled, reward.seed)
        return problems.each(shuffle, batch.rows.to_pylist(), rights, wrongs)
    if reward.choices:
        return problems.each(options_of, _values(reward.choices, batch, problems))
    return [AnswerOptions()] * len(batch)


def listings(reward: Reward, batch: Batch, problems: Problems) -> pa.Array:
    options = row_options(reward, batch, problems)
    return pa.array(problems.each(AnswerOptions.listing, options), pa.string())


def _values(fields: str | list[str], batch: Batch, problems: Problems) -> list[Any]:
    if isinstance(fields, str):
        return field_or_template(fields).evaluate(batch, problems)
    columns = [_values(field, batch, problems) for field in fields]
    return [list(row) for row in zip(*columns, strict=True)] if columns[1:] else columns[0]


def _shuffled(seed: int, row: int, right: Any, wrong: Any) -> AnswerOptions:
    """The row's number is part of the seed, or all yes-or-no questions would fall the same way.

    An option such as "All of the above" stays last, and "None of the above" after that.
    """
    if not (answer := _text(right)):
        raise RowError("empty_answer", "the right option is empty")
    wrong = structure(wrong)
    others = map(_text, wrong if isinstance(wrong, list) else [wrong])
    texts = sorted(
        {answer, *filter(None, others)},
        key=lambda text: (
            _lateness(text),
            hashlib.sha256(ascii((seed, row, text)).encode()).digest(),
        ),
    )
    return AnswerOptions(tuple(texts), right=texts.index(answer))


def _lateness(option: str) -> int:
    if not _ABOUT_THE_OTHERS.search(option):
        return 0
    return 2 if re.search("(?i)none|neither|不|ない", option) else 1


def _text(value: Any) -> str:
    return "" if is_null(value) else to_text(value).strip()


def _from_mapping(value: dict[Any, Any]) -> AnswerOptions:
    texts = next((value[key] for key in _TEXT_KEYS if key in value), None)
    labels = next((value[key] for key in _LABEL_KEYS if key in value), None)
    if not isinstance(texts, list):
        labels, texts = list(value), list(value.values())
    elif labels is None:
        return options_of(texts)
    aligned = isinstance(labels, list) and len(labels) == len(texts)
    if not aligned or any(isinstance(text, list | dict) for text in texts):
        return AnswerOptions()
    pairs = [(_text(label), _text(text)) for label, text in zip(labels, texts, strict=True)]
    if all(len(label) == 1 for label, _ in pairs):
        pairs.sort()
    while pairs and not pairs[-1][1]:  # a struct has the keys of all rows
        pairs.pop()
    return AnswerOptions(tuple(text for _, text in pairs), tuple(label for label, _ in pairs))


def _unmarked(texts: list[str]) -> tuple[str, ...]:
    """Without their own `A)` and `B)`, if all have one."""
    marks = [mark for text in texts if (mark := _MARK.match(text)) and mark.end() < len(text)]
    letters = "".join(mark[1] for mark in marks).upper()
    if len(letters) == len(texts) > 1 and ascii_uppercase.startswith(letters):
        return tuple(mark.string[mark.end() :] for mark in marks)
    return tuple(texts)


def _split(text: str) -> tuple[str, ...]:
    """At marks that look like the first one. If some start a line, only those count."""
    if not (first := _FIRST_MARK.match(text)):
        return ()
    letters = ascii_uppercase if first[2] == "A" else ascii_uppercase.lower()
    marks = [re.escape(first[1] + letter + first[3]) for letter in letters[1:]]
    gap = r"\n[ \t]*" if re.search(rf"\n[ \t]*{marks[0]}", text) else r"[\s,;]"
    texts, rest = [], text[first.end() :]
    for mark in marks:
        option, *following = re.split(gap + mark, rest)
        if len(following) > 1:
            return ()
        texts.append(option.strip().rstrip(",;").rstrip())
        if not following:
            return tuple(texts) if texts[1:] else ()
        rest = following[0]
    return (*texts, rest.strip())

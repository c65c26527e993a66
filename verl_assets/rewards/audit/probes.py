"""The answers that the audit tries, as a model would spell them."""

import re
from typing import Any, NamedTuple

from verl_assets.records.values import parsed
from verl_assets.scorers.base import Scorer
from verl_assets.scorers.literals import structure

USUAL_FORMATS = (
    "{answer}",
    "<think>So.</think> The answer is \\boxed{{answer}}",
    "#### {answer}",
    "<think>So.</think>\n<answer>{answer}</answer>",
    "Answer: {answer}",
)
"""Tried on a function whose reply format is not known."""
_INTEGER = re.compile(r"-?[1-9][0-9]{0,29}")
_PADDED = re.compile(r"(-?)0+([0-9]+)")
_MARKED = re.compile(r"(?s)<(answer|solution)>(.*)</\1>|(####)(.*)")
_CODE = re.compile(
    r"^\s*(?:def \w+\(|class \w+[(:]|assert |import \w|#include|function \w+\()", re.M
)
_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2,}")
_SCALES = {
    "\\%": re.compile(r"(?i)[%\uff05]|per ?cent|probab|chance|rate|百分"),
    " million": re.compile(r"(?i)million|百万"),
}
"""Each with what a question says that would make it a right way to write the answer."""
_ESSAY_WORDS = 15


def reply_formats(scorer: Scorer, is_own: bool, reply: str | None) -> tuple[str, ...]:
    if not is_own and scorer.reply_formats:
        return scorer.reply_formats
    return (reply,) if reply else (*scorer.reply_formats, *USUAL_FORMATS)


def is_plain_answer(truth: Any) -> bool:
    """False for what describes a task, such as a puzzle's numbers or a list of constraints."""
    return not (
        isinstance(parsed(truth), dict | list)
        or len(re.findall(r"\b[0-9]+\b[ ,;]", str(truth))) > 2
    )


def is_value(truth: Any) -> bool:
    """A number, formula or letter. A word might instead name a rule that any text can meet."""
    text = str(truth).strip()
    return bool(
        re.fullmatch("[A-Za-z]", text) or (re.search("[0-9]", text) and not _is_words(text))
    )


def _is_words(text: str) -> bool:
    return any(len(word) > 2 for word in _WORD.findall(text.replace("_", " ")))


class Unnatural(NamedTuple):
    what: str
    fix: str
    spellings: tuple[str, ...] = ()
    """What a model would write in its place. Empty where no two replies would agree."""


def unnatural(answer: str) -> Unnatural | None:
    """Why a model that knows the answer would not write this very text."""
    if padded := _PADDED.fullmatch(answer):
        fix = "Use the scorer `gsm8k` or `math_verify`, which compare by value."
        return Unnatural("a number with leading zeros", fix, (padded[1] + padded[2],))
    if marked := _MARKED.fullmatch(answer):
        fix = "Set `reward.extract`, as to '<answer>(.*)</answer>' or `hash_number`."
        return Unnatural(
            "an answer with its markup", fix, ((marked[2] or marked[4] or "").strip(),)
        )
    value = structure(answer) if answer[:1] in "[{" else None
    if value and isinstance(value, list) and all(isinstance(item, str) for item in value):
        fix = "For aliases use the scorer `search_qa`; else join the items, for `math_verify`."
        return Unnatural("a list in quotes and brackets", fix, (", ".join(value), value[0]))
    if value and isinstance(value, dict):
        return Unnatural("JSON", "Name the answer's own field, or set `reward.function`.")
    if _CODE.search(answer):
        return Unnatural("program code", "For tests, use the scorer `python_tests`.")
    if len(_WORD.findall(answer)) >= _ESSAY_WORDS:
        fix = "Set `reward.extract` to find the final answer, or use `sft` or the scorer `model`."
        return Unnatural("free prose", fix)
    return None


def respellings(answer: str) -> list[str]:
    """The same value in other words. A scorer that compares text need not pay these."""
    if answer == "0" or _INTEGER.fullmatch(answer):
        found = [f"{int(answer):,}", f"{answer}.0"]
    elif re.fullmatch("[A-Z]", answer):
        found = [f"({answer})"]
    elif "\\" in answer:
        found = [answer.replace("\\frac", "\\dfrac")]
    else:
        found = [answer.swapcase()] if _is_words(answer) else []
    return [text for text in found if text != answer]


def near_misses(answer: str, question: str) -> list[str]:
    """Wrong answers that a careless comparison takes for the right one."""
    if not _INTEGER.fullmatch(answer):
        return []
    number = int(answer)
    misses = [str(number + 1), str(number * 10 + 1)]
    if not 1000 <= number <= 2100:  # nobody gets a year wrong by its sign or scale
        misses.append(str(-number))
        misses += [answer + unit for unit, asks in _SCALES.items() if not asks.search(question)]
    return misses

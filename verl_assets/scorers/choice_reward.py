"""Reward 1.0 for a reply whose final answer is the right letter and no other, else 0.0."""

import re
from typing import Any

from verl_assets.shipped.replies import RETRACTION, final_answer

_MAX_CHARACTERS = 2000
_DECORATION = re.compile(r"\\(?:boxed|text[a-z]{0,6}|math[a-z]{2})|\\[()\[\], ]|[*${}`\"_]")
# `B`, `(b)`, `Option B`, `B) Paris` or `B because`; not the article in `A cat`, nor `e.g.`
_CHOICE = re.compile(
    r"(?:(?i:option|choice|letter) )?[(\[]?([A-Za-z])"
    r"($|[)\]:].*|\.(?![a-z]\.).*|(?<=[A-Z])(?:,|\n| [-(\u2013\u2014]| because | since ).*)",
    re.DOTALL,
)
# `C)`, `or C` or `, C`; not `Vitamin C`, `f(C)`, `or I think` or `J. Smith and K. Jones`.
_ANOTHER = re.compile(
    r"(?<![\w(.°])\(?([A-Z])[):](?!\w)"
    r"|(?:^\W*|[,;/&\n] ?|\b(?i:or|and|maybe|perhaps|possibly|also|be|option) \(?)"
    r"((?![AI] [a-z])[A-Z]|(?<=or )[a-z]$)(?![\w'+-]|\.\w|\. [A-Z]\w)"
    r"|(?<!\S)([A-Z])\. (?=.* [A-Z]\. )"
)
_TAGGED = re.compile(r"(?:<answer>|\\boxed ?\{)(?=([^<\n]{0,80}))")
_STATED = re.compile(r"(?:\banswer(?: is\b:?|\**:)|####)(?=([^\n]{0,80}))", re.IGNORECASE)
_BESIDE = re.compile(
    r"(?:</answer>|\})[\s$,(]{0,5}(?:or|and) (?:maybe )?\W{0,3}([A-Z])\b(?! [a-z])"
    r"|\b([A-Z])\W{0,3} (?:or|and) [\s$]{0,3}(?:<answer>|\\boxed)"
)


def _letter(answer: str) -> tuple[str, str]:
    """The letter that an answer starts with, if any, and what follows it."""
    match = _CHOICE.fullmatch(_DECORATION.sub("", answer[:_MAX_CHARACTERS]).strip())
    return (match[1].upper(), match[2]) if match else ("", "")


def _marked_letters(reply: str) -> set[str]:
    """Every letter that is marked as the answer, and not taken back."""
    marks = list(_TAGGED.finditer(reply)) or list(_STATED.finditer(reply))
    retractions = RETRACTION.finditer(reply, 0, marks[-1].start() if marks else 0)
    start = max((match.end() for match in retractions), default=0)
    answers = (re.split(r"\}| or\b", mark[1])[0] for mark in marks if mark.start() >= start)
    beside = {match[1] or match[2] for match in _BESIDE.finditer(reply, start)}
    return {_letter(answer)[0] for answer in answers} | beside


def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: Any = None, **_: Any
) -> float:
    letter, rest = _letter(final_answer(solution_str))
    if not letter or letter != ground_truth:
        return 0.0
    named = {"".join(groups).upper() for groups in _ANOTHER.findall(rest)}
    return float(named | _marked_letters(solution_str.rpartition("</think>")[2]) <= {letter, ""})

"""A multiple-choice letter, shipped as reward.py."""

import re
from string import ascii_uppercase
from typing import Any

from verl_assets.errors import RowError
from verl_assets.records.values import parsed, to_text
from verl_assets.scorers.base import Scorer

_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")


class Choice(Scorer):
    name = "choice"
    summary = "One letter, marked as for `exact`. See `reward.choices` for other spellings."
    shipped = True
    instruction = "Give the letter of your choice inside <answer> </answer> tags."
    reply_formats = ("<answer>{answer}</answer>",)
    canonical = r"[A-Z]"

    def clean(self, answer: Any) -> str:
        text = to_text(answer).strip()
        return match[1].upper() if (match := _LETTER.fullmatch(text)) else text

    def fault(self, ground_truth: Any) -> str | None:
        if isinstance(ground_truth, str) and re.fullmatch("[A-Z]", ground_truth):
            return None
        return (
            "is not a letter; for a choice's text set `reward.choices`, "
            "and for its number set `reward.first_choice` to 0 or 1"
        )

    def wrong_answer(self, ground_truth: Any) -> str:
        return "B" if ground_truth == "A" else "A"


def letter_of(answer: Any, choices: Any, first: int | None) -> str:
    """An answer given as a choice's number or text, as its letter."""
    text, choices = to_text(answer).strip(), parsed(choices)
    options = [to_text(choice).strip() for choice in choices] if isinstance(choices, list) else []
    letters = ascii_uppercase[: len(options) or None]
    if first is not None and re.fullmatch("[0-9]{1,3}", text):
        position = int(text) - first
    elif match := _LETTER.fullmatch(text):
        position = ascii_uppercase.index(match[1].upper())
    elif options.count(text) == 1:
        position = options.index(text)
    else:
        return text
    if not 0 <= position < len(letters):
        raise RowError("unmatchable_answer", f"{text!r} is not one of the {len(letters)} choices")
    return letters[position]


SCORER = Choice()

"""The number after `####`, which is the marker of verl's GSM8K scorer."""

import re
from decimal import Decimal
from typing import Any

from verl_assets.records.values import to_text
from verl_assets.scorers.base import Scorer
from verl_assets.scorers.math import tail_fault
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.marks import Place
from verl_assets.shipped.maths.grading import has_right_value

# A comma counts only between groups of three: `1,5` may be a decimal or a list.
_NUMBER = re.compile(
    r"[-+]?(?:(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+)"
    r"(?:[eE][-+]?[0-9]{1,2})?"
)
_MATCHABLE = re.compile(r"-?[0-9.]+")


def grade(attempt: Attempt) -> bool:
    return has_right_value(attempt, (Place.HASHES,))


class Gsm8k(Scorer):
    name = "gsm8k"
    summary = "A number after `####`, by value. `025`, `25.0` and `$25` are all stored as `25`."
    grade = staticmethod(grade)
    reads_question = True
    timeout = 60.0
    requires = ("math-verify",)
    data_sources = ("openai/gsm8k",)
    ability = "math"
    instruction = 'Let\'s think step by step and output the final answer after "####".'
    reply_formats = ("So that is the result.\n#### {answer}",)
    canonical = r"0|-?[1-9][0-9]{0,99}"

    def clean(self, answer: Any) -> str:
        text = to_text(answer).strip()
        number = text.replace("\N{MINUS SIGN}", "-").strip("$ ")
        if not _NUMBER.fullmatch(number):
            return text
        plain = f"{Decimal(number.replace(',', '')):f}"
        plain = plain.rstrip("0").rstrip(".") if "." in plain else plain
        return "0" if plain == "-0" else plain

    def fault(self, ground_truth: Any) -> str | None:
        if fault := super().fault(ground_truth):
            return fault
        if not (_MATCHABLE.fullmatch(ground_truth) and _NUMBER.fullmatch(ground_truth)):
            return "is not a plain number, and verl's gsm8k scorer can match nothing else"
        return tail_fault(f"#### {ground_truth}")


SCORER = Gsm8k()

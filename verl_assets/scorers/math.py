"""The value in the final box, with ground truths that verl's own MATH scorer can match too."""

import itertools
import re
from collections.abc import Callable
from typing import Any, ClassVar

from verl_assets.records.values import to_text
from verl_assets.scorers.base import Scorer, without_zero_fraction
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.marks import Place
from verl_assets.shipped.maths.grading import has_right_value

_DELIMITED = re.compile(r"\$+([^$]*)\$+|\\\((.*)\\\)|\\boxed\{([^{}]*)\}", re.DOTALL)
# What verl strips from both sides before it compares.
_IGNORED = re.compile(r"\\text\{ .*|\\!|\\left|\\right|\^\{?\\circ\}?|\\\$|\\%|\s", re.DOTALL)
_REPLY_TAIL = 300


def grade(attempt: Attempt) -> bool:
    return has_right_value(attempt, (Place.BOX,))


class Math(Scorer):
    name = "math"
    summary = "The final `\\boxed{}`, by value, under the names that verl has for MATH."
    grade: ClassVar[Callable[..., Any]] = staticmethod(grade)
    reads_question = True
    requires: tuple[str, ...] = ("math-verify",)
    timeout = 60.0
    data_sources: tuple[str, ...] = (
        "DigitalLearningGmbH/MATH-lighteval",
        "lighteval/MATH",
        "HuggingFaceH4/MATH-500",
    )
    ability = "math"
    instruction = "Let's think step by step and output the final answer within \\boxed{}."
    reply_formats = ("The answer is $\\boxed{{answer}}$.",)
    canonical = r"-?[0-9]{1,100}"

    def keeps(self, boxed: str) -> bool:
        return True

    def clean(self, answer: Any) -> str:
        text = to_text(answer).strip()
        if (match := _DELIMITED.fullmatch(text)) and "\\)" not in (match[2] or ""):
            text = match[match.lastindex or 0].strip()
        return without_zero_fraction(text)

    def fault(self, ground_truth: Any) -> str | None:
        return super().fault(ground_truth) or self.latex_fault(ground_truth)

    def latex_fault(self, text: str) -> str | None:
        if not _IGNORED.sub("", text):
            return "is empty once verl's scorer has tidied it, so an empty box wins"
        return box_fault(text)


def box_fault(text: str) -> str | None:
    """verl counts every brace to find where a box ends, escaped or not."""
    if "\\boxed" in text:
        return "holds a box of its own; set `extract: boxed`"
    depths = [0, *itertools.accumulate(1 if c == "{" else -1 for c in text if c in "{}")]
    return "has unbalanced braces, so no box can hold it" if min(depths) or depths[-1] else None


def tail_fault(marked_answer: str) -> str | None:
    if len(marked_answer) > _REPLY_TAIL:
        return f"is too long: verl's scorer reads a reply's last {_REPLY_TAIL} characters"
    return None


SCORER = Math()

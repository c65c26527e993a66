"""The letter of a multiple-choice answer, or its letters where several options are right."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from verl_assets.records.values import to_text
from verl_assets.scorers.base import Scorer
from verl_assets.scorers.literals import structure
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.choices import chosen_letters, listed_letters
from verl_assets.shipped.marks import Place
from verl_assets.shipped.replies import final_answers

_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")
_SEVERAL = re.compile("A?B?C?D?E?F?G?H?I?J?")


def grade(attempt: Attempt) -> bool:
    answers = final_answers(attempt.reply, tuple(Place))
    return {chosen_letters(answer, attempt.question) for answer in answers} == {attempt.truth}


class Choice(Scorer):
    name = "choice"
    summary = (
        "A letter, marked as for `exact`, or all of them where several are right, as in `AC`. "
        "Naming another loses. The options come from "
        "`reward.choices` or `reward.distractors`, and `{{ verl.choices }}` lists them."
    )
    grade = staticmethod(grade)
    reads_question = True
    instruction = "Give the letter of your choice inside <answer> </answer> tags."
    reply_formats = ("<answer>{answer}</answer>",)
    canonical = r"[A-Z]"
    example: ClassVar[Mapping[str, Any]] = {"answer": "B"}

    def clean(self, answer: Any) -> str:
        items = structure(answer)
        text = (
            ", ".join(map(to_text, items)) if isinstance(items, list) else to_text(answer).strip()
        )
        if match := _LETTER.fullmatch(text):
            return match[1].upper()
        # `BAD` is more likely a word than three letters out of order.
        letters = "" if text.isalpha() else listed_letters(text)
        return letters if letters and _SEVERAL.fullmatch(letters) else text

    def fault(self, ground_truth: Any) -> str | None:
        if isinstance(ground_truth, str) and re.fullmatch(
            f"[A-Z]|(?=.){_SEVERAL.pattern}", ground_truth
        ):
            return None
        return (
            "is not a letter; for a choice's text set `reward.choices`, "
            "and for its number set `reward.first_choice` to 0 or 1"
        )

    def wrong_answer(self, ground_truth: Any) -> str:
        return "B" if ground_truth == "A" else "A"


SCORER = Choice()

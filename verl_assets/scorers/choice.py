"""A multiple-choice letter, shipped as reward.py."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from verl_assets.records.values import to_text
from verl_assets.scorers.base import Scorer

_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")


class Choice(Scorer):
    name = "choice"
    summary = (
        "One letter, marked as for `exact`. Naming several loses. The options come from "
        "`reward.choices` or `reward.distractors`, and `{{ verl.choices }}` lists them."
    )
    shipped = True
    instruction = "Give the letter of your choice inside <answer> </answer> tags."
    reply_formats = ("<answer>{answer}</answer>",)
    canonical = r"[A-Z]"
    example: ClassVar[Mapping[str, Any]] = {"answer": "B"}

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


SCORER = Choice()

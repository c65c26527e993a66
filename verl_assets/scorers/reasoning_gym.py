"""Each Reasoning Gym task's own scorer, shipped as reward.py."""

from collections.abc import Mapping
from typing import Any, ClassVar

from verl_assets.records.values import to_text
from verl_assets.scorers.base import Scorer


class ReasoningGym(Scorer):
    name = "reasoning_gym"
    summary = (
        "The task named in `metadata.source_dataset` scores what is inside `<answer>` tags. "
        "A null answer is stored as empty text, and the task then judges by `metadata` alone."
    )
    shipped = True
    compares_values = True
    requires = ("reasoning-gym",)
    ability = "reasoning"
    instruction = "Give the final answer inside <answer> </answer> tags."
    reply_formats = ("<answer>{answer}</answer>",)
    allows_no_answer = True
    plain_answers = False
    timeout = 60.0
    example: ClassVar[Mapping[str, Any]] = {"answer": "12", "metadata": {"source_dataset": "gcd"}}
    extra_info: ClassVar[Mapping[str, str]] = {
        "metadata": "{{ metadata }}",
        "question": "{{ question }}",
    }

    def clean(self, answer: Any) -> str:
        return "" if answer is None else to_text(answer)

    def wrong_answer(self, ground_truth: Any) -> str:
        # Some tasks have many right answers, so a number might be one.
        return "qzjx" if "qzjx".find(ground_truth or "-") < 0 else "wvwv"


SCORER = ReasoningGym()

"""The value after `Answer:`, which scores -1 or 1 as in verl's DAPO scorer."""

from verl_assets.scorers.math import Math, tail_fault
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.marks import Place
from verl_assets.shipped.maths.grading import has_right_value


def grade(attempt: Attempt) -> bool:
    return has_right_value(attempt, (Place.BOX, Place.LABEL))


class MathDapo(Math):
    name = "math_dapo"
    summary = "What follows `Answer:`, or a box, by value. Scores -1 or 1."
    grade = staticmethod(grade)
    data_sources = ("math_dapo", "math", "math_dapo_reasoning")
    instruction = 'Think step by step, and end with a line of the form "Answer: ...".'
    reply_formats = ("That settles it.\nAnswer: {answer}",)
    lowest = -1.0

    def routes(self, data_source: str) -> bool:
        return super().routes(data_source) or data_source.startswith("aime")

    def latex_fault(self, text: str) -> str | None:
        if "\n" in text.strip():
            return "has several lines, and the scorer reads one"
        return tail_fault(f"Answer: {text}")


SCORER = MathDapo()

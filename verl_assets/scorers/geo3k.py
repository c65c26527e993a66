"""0.9 for the boxed value and 0.1 for thinking before it, as in verl's Geometry3K scorer."""

from verl_assets.scorers.math import Math, box_fault
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.marks import Place
from verl_assets.shipped.maths.grading import has_right_value
from verl_assets.shipped.replies import marks


def grade(attempt: Attempt) -> dict[str, float]:
    is_right = has_right_value(attempt, (Place.BOX,))
    has_format = attempt.has_thought and any(Place.BOX in m.places for m in marks(attempt.reply))
    return {"acc": float(is_right), "score": 0.9 * is_right + 0.1 * has_format}


class Geo3k(Math):
    name = "geo3k"
    summary = "`<think>...</think>`, then the answer in `\\boxed{}`, by value."
    data_sources = ("hiyouga/geometry3k",)
    grade = staticmethod(grade)
    verl_requires = ("mathruler",)
    pays_for_format = True
    instruction = "Reason inside <think> </think> tags, then put the final answer in \\boxed{}."
    reply_formats = ("<think>From the figure.</think> \\boxed{{answer}}",)

    def latex_fault(self, text: str) -> str | None:
        if text.strip().lower() == "none":
            return "is what verl's scorer reads from a reply with no box"
        return box_fault(text)


SCORER = Geo3k()

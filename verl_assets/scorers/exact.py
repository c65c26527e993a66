"""The same text, apart from spacing and the decoration around it."""

from verl_assets.scorers.base import Scorer
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.decoration import folded, spellings
from verl_assets.shipped.marks import Place
from verl_assets.shipped.replies import final_answers


def _squeezed(text: str) -> str:
    return " ".join(folded(text).split())


def grade(attempt: Attempt) -> bool:
    truth, reply = _squeezed(str(attempt.truth)), _squeezed(attempt.reply)
    if reply == truth:
        return bool(truth)
    answers = final_answers(attempt.reply, tuple(Place))
    wanted = {truth, truth.removesuffix(".")} - {""}
    if truth in reply and truth not in answers:
        # A ground truth with a marker or a remark of its own is cut as the reply's copy of it is.
        wanted.update(map(_squeezed, final_answers(f"Answer: {truth}", tuple(Place))))
    return bool(answers) and all(wanted & {*spellings(_squeezed(answer))} for answer in answers)


class Exact(Scorer):
    name = "exact"
    summary = (
        "The same text, apart from spacing, bold, quotes and a full stop: "
        "the whole reply, its last line, or what it marks with "
        "`<answer>`, `\\boxed{}`, `####` or `Answer:`."
    )
    grade = staticmethod(grade)
    instruction = "Give the final answer inside <answer> </answer> tags."
    reply_formats = ("<answer>{answer}</answer>", "{answer}")
    canonical = r"[!-~]+"


SCORER = Exact()

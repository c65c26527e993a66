"""Each Reasoning Gym task's own scorer, given the reply's final answer."""

import functools
import json
from collections.abc import Mapping
from typing import Any, ClassVar

from verl_assets.records.values import to_text
from verl_assets.scorers.base import Scorer
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.decoration import folded, spellings
from verl_assets.shipped.marks import Place
from verl_assets.shipped.replies import final_answers

# JSON made lists of these tasks' tuples, and their scorers compare with ==.
_GRID_TASKS = ("arc_agi", "rearc")
# This task's scorer reads any text as True.
_TEXT_TASKS = ("game_of_life_halting",)


@functools.cache
def _task_scorer(task: str) -> Any:
    import reasoning_gym

    return reasoning_gym.get_score_answer_fn(task)


def grade(attempt: Attempt) -> float:
    """Each answer counts in its best spelling, and a reply with several counts as the worst."""
    answers = final_answers(attempt.reply, (Place.TAGS,))
    if "<answer>" not in attempt.reply:
        answers = [attempt.reply.strip()]
    best = (
        max(_share(attempt, text) for text in {answer, *spellings(folded(answer))})
        for answer in answers
    )
    return min(best, default=0.0)


def _share(attempt: Attempt, answer: str) -> float:
    metadata, truth = json.loads(attempt.info["metadata"]), attempt.truth
    task = metadata["source_dataset"]
    score = _task_scorer(task)
    if not answer or (truth and " or " in answer and " or " not in truth):
        return 0.0
    if task in _TEXT_TASKS:
        return float(answer.lower() == truth.strip().lower())
    if answer == truth.strip():
        answer = truth  # some tasks want the reference's own padding
    if task in _GRID_TASKS:
        metadata["output"] = tuple(map(tuple, metadata["output"]))
    entry = {
        "question": attempt.info.get("question"),
        "answer": truth or None,
        "metadata": metadata,
    }
    try:
        share = min(max(float(score(answer, entry)), 0.0), 1.0)
    except Exception:  # several tasks raise on a reply that they cannot parse
        return 0.0
    # Most tasks pay any text that holds the answer by its length, as `112` holds `12`.
    is_only_held = answer != truth and truth in answer and share == len(truth) / len(answer) < 1
    return 0.0 if is_only_held else share


class ReasoningGym(Scorer):
    name = "reasoning_gym"
    summary = (
        "The task named in `metadata.source_dataset` scores what is inside `<answer>` tags. "
        "A null answer is stored as empty text, and the task then judges by `metadata` alone."
    )
    grade = staticmethod(grade)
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

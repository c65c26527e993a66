"""Reward from 0.0 to 1.0 by the scorer of the Reasoning Gym task that the row came from."""

import functools
import json
from typing import Any

import reasoning_gym

# JSON made lists of these tasks' tuples, and their scorers compare with ==.
_GRID_TASKS = ("arc_agi", "rearc")
# This task's scorer reads any text as True.
_TEXT_TASKS = ("game_of_life_halting",)


@functools.cache
def _scorer(task: str) -> Any:
    return reasoning_gym.get_score_answer_fn(task)


def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: Any = None, **_: Any
) -> float:
    metadata = json.loads(extra_info["metadata"])
    task = metadata["source_dataset"]
    score = _scorer(task)
    reply = solution_str.rpartition("</think>")[2]
    answer = reply.rpartition("<answer>")[2].partition("</answer>")[0].strip()
    if not answer:
        return 0.0
    if task in _TEXT_TASKS:
        return float(answer.lower() == ground_truth.strip().lower())
    if answer == ground_truth.strip():
        answer = ground_truth  # some tasks want the reference's own padding
    if task in _GRID_TASKS:
        metadata["output"] = tuple(map(tuple, metadata["output"]))
    entry = {
        "question": extra_info.get("question"),
        "answer": ground_truth or None,
        "metadata": metadata,
    }
    try:
        return min(max(float(score(answer, entry)), 0.0), 1.0)
    except Exception:  # several tasks raise on a reply that they cannot parse
        return 0.0

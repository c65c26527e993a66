"""Reward 1.0 for a reply whose final answer is the ground truth, spacing aside, else 0.0."""

from typing import Any

from verl_assets.shipped.replies import final_answer


def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: Any = None, **_: Any
) -> float:
    wanted = ground_truth.split()
    answer = final_answer(solution_str)
    candidates = (solution_str, answer, answer.removesuffix("."))
    return float(bool(wanted) and any(text.split() == wanted for text in candidates))

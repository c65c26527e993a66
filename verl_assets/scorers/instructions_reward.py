"""Reward 1.0 for a reply that follows all of its row's constraints, else 0.0."""

import json
from typing import Any

from verl_assets.shipped.constraints import CONSTRAINTS

_MAX_CHARACTERS = 1_000_000
"""Every check takes time linear in the reply, so this bounds the time for one."""


def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: Any = None, **_: Any
) -> float:
    reply, truth = solution_str.rpartition("</think>")[2].strip(), json.loads(ground_truth)
    if not 0 < len(reply) <= _MAX_CHARACTERS:
        return 0.0
    constraints = zip(truth["instruction_id_list"], truth["kwargs"], strict=True)
    return float(all(CONSTRAINTS[name](reply, **given) for name, given in constraints))

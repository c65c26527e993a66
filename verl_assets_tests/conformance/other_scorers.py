"""verl's own scorers and plain Math-Verify, which run in the trainer's environment."""

import time

import math_verify
from verl.utils.reward_score import default_compute_score


def _is_paid(name, reply, truth):
    if name == "Math-Verify":
        return math_verify.verify(math_verify.parse(f"${truth}$"), math_verify.parse(reply))
    result = default_compute_score(name, reply, truth)
    return (result["score"] if isinstance(result, dict) else result) == 1


def verdicts(name, rows):
    """Whether each row's reply is paid, and the seconds that it took. `name` is a data_source."""
    found = []
    for row in rows:
        start = time.perf_counter()
        is_paid = _is_paid(name, row["reply"], row["ground_truth"].strip("$ "))
        found.append((is_paid, time.perf_counter() - start))
    return found

"""Scores every row with one of verl's own scorers, whatever the row's `data_source`."""

import functools
import json
import threading
from collections.abc import Callable
from typing import Any

_SANDBOX_SETTINGS = ("sandbox_fusion_url", "memory_limit_mb", "concurrent_semaphore")


def delegate(default_compute_score: Callable[..., Any], key: str) -> Callable[..., Any]:
    """verl hands its `reward.sandbox_fusion` settings only to its default function. They reach
    this one as `reward_kwargs`, with the defaults that verl gives them."""
    semaphore = functools.cache(threading.Semaphore)

    def compute_score(
        data_source: str, solution_str: str, ground_truth: Any, extra_info: Any = None, **rest: Any
    ) -> Any:
        limit = rest.get("max_concurrent") or 64
        rest = {key: value for key, value in rest.items() if key in _SANDBOX_SETTINGS}
        if not rest.get("sandbox_fusion_url"):
            return default_compute_score(key, solution_str, ground_truth, extra_info, **rest)
        rest = {"concurrent_semaphore": semaphore(limit), "memory_limit_mb": 1024, **rest}
        results = []
        for truth in _for_the_sandbox(ground_truth):
            results.append(default_compute_score(key, solution_str, truth, extra_info, **rest))
            if results[-1] == 1:
                break
        return max(results) if results[1:] else results[0]

    return compute_score


def _for_the_sandbox(truth: Any) -> list[Any]:
    """Tests that call a function, with each result spelled as verl's sandbox scorer prints it.

    Its local scorer compares values, and also takes a result that APPS has wrapped in a list.
    """
    if not (isinstance(truth, str) and truth.startswith('{"fn_name"')):
        return [truth]
    tests = json.loads(truth)
    results = list(map(json.loads, tests["outputs"]))
    is_wrapped = all(isinstance(result, list) and len(result) == 1 for result in results)
    readings = [[result[0] for result in results], results] if is_wrapped else [results]
    return [
        json.dumps({**tests, "outputs": [r if isinstance(r, str) else json.dumps(r) for r in each]})
        for each in readings
    ]

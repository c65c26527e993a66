"""Scores every row with one of verl's own scorers, whatever the row's `data_source`."""

import functools
import threading
from collections.abc import Callable
from typing import Any


def delegate(default_compute_score: Callable[..., Any], key: str) -> Callable[..., Any]:
    """verl hands its `reward.sandbox_fusion` settings only to its default function. They reach
    this one as `reward_kwargs`, with the defaults that verl gives them."""
    semaphore = functools.cache(threading.Semaphore)

    def compute_score(
        data_source: str, solution_str: str, ground_truth: Any, extra_info: Any = None, **rest: Any
    ) -> Any:
        sandbox = {}
        if url := rest.get("sandbox_fusion_url"):
            sandbox = {
                "sandbox_fusion_url": url,
                "concurrent_semaphore": semaphore(rest.get("max_concurrent") or 64),
                "memory_limit_mb": rest.get("memory_limit_mb") or 1024,
            }
        return default_compute_score(key, solution_str, ground_truth, extra_info, **sandbox)

    return compute_score

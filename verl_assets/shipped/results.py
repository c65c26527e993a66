"""A reward function's result, in the forms that verl takes: a number or a flat dict."""

import json
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

_ROUNDING = 1e-6


def score_of(result: Any) -> float:
    """The number in a result, which may be a mapping or a tuple."""
    result = flat_result(result)
    return float(result["score"] if isinstance(result, dict) else result)


def accuracy(result: Any, full_reward: float = 1.0) -> float:
    """The share of a reply that is right, so 1.0 for a right one, whatever else its score holds."""
    result = flat_result(result)
    if isinstance(result, dict) and isinstance(result.get("acc"), (int, float)):
        share = float(result["acc"])
    else:
        share = score_of(result) / full_reward
    return 1.0 if share >= 1 - _ROUNDING else max(share, 0.0)


def flat_result(result: Any) -> Any:
    """verl fails every rollout on a tuple, and its validation averages each value of a dict."""
    if isinstance(result, (tuple, list)) and result:
        result = result[0]
    return dict(_leaves(result, "")) if isinstance(result, Mapping) else _scalar(result)


def _leaves(mapping: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}_")
        else:
            yield f"{prefix}{key}", _scalar(value)


def _scalar(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, numbers.Number) and hasattr(value, "__float__"):
        return float(value)
    return json.dumps(value, default=repr, skipkeys=True)

"""Routing for a mix: each row goes to its own part's function.

A score is brought into 0.0 to 1.0 where its route says `scaled`.
"""

import functools
import json
from collections.abc import Callable
from typing import Any

from verl_assets.shipped.embedded import load_module
from verl_assets.shipped.results import flat_result, score_of


def router(sources: dict[str, str], routes: dict[str, dict[str, Any]]) -> Callable[..., Any]:
    all_scaled = all(route["scaled"] for route in routes.values())

    @functools.cache
    def part(name: str) -> Any:
        return load_module({name: sources[name]}, name).compute_score

    for name in sources:
        part(name)

    def compute_score(
        data_source: str, solution_str: str, ground_truth: str, extra_info: Any = None, **rest: Any
    ) -> Any:
        route = routes[data_source]
        info = dict(extra_info or {})
        result = part(route["part"])(
            data_source=data_source,
            solution_str=solution_str,
            ground_truth=json.loads(ground_truth) if route["json"] else ground_truth,
            extra_info={**info, **json.loads(info.get("origin_info") or "{}")},
            **rest,
        )
        score, metrics = score_of(result), flat_result(result)
        if route["scaled"]:
            share = (score - route["lowest"]) / (route["full"] - route["lowest"])
            score = metrics = min(max(share, 0.0), 1.0)
        if all_scaled:
            return score
        # For a bare number, verl itself reports the score as `acc`.
        return {"acc": score, **(metrics if isinstance(metrics, dict) else {}), "score": score}

    return compute_score

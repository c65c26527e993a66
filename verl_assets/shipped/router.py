"""Routing for a mix: each row goes to its own part's reward.py."""

import json
from typing import Any

from verl_assets.shipped.embedded import load_module
from verl_assets.shipped.graders import Call, Grading
from verl_assets.shipped.results import accuracy, flat_result, score_of


def router(
    sources: dict[str, str], routes: dict[str, dict[str, Any]], folder: str, thinking: str | None
) -> Grading:
    """A score is brought into 0 to 1 where its route has a `span`. `thinking` is the mix's own."""
    parts = {
        key: load_module({"reward": text}, "reward", f"{folder}/{key.rpartition('/')[0]}")
        for key, text in sources.items()
    }
    reports = any(route["has_acc"] for route in routes.values())
    # verl wants the same keys from every row, so a part's terms are 0 on the rows of the others.
    blank_terms = {name: 0.0 for route in routes.values() for name in route["terms"]}

    def result(call: Call) -> Any:
        route, info = routes[call.data_source], dict(call.info or {})
        part, text = parts[route["part"]], call.text
        settings = {"thinking": thinking, **call.settings} if thinking else call.settings
        if not hasattr(part, "compute_score_blocking") and settings.get("thinking"):
            text = call.rollout.final  # an earlier release's reward.py cannot be told to find it
        found = getattr(part, "compute_score_blocking", part.compute_score)(
            data_source=call.data_source,
            solution_str=text,
            ground_truth=json.loads(call.truth) if route["json"] else call.truth,
            extra_info={**info, **json.loads(info.get("origin_info") or "{}")},
            **settings,
        )
        found = flat_result(found)
        score, metrics = score_of(found), found if isinstance(found, dict) else {}
        if route["span"]:
            least, most = route["span"]
            score = min(max((score - least) / (most - least), 0.0), 1.0)
        # A part's other keys are not known beforehand, so the other parts could not give them.
        if route["span"] or len(parts) > 1:
            metrics = {name: metrics[name] for name in route["terms"] if name in metrics}
        if not reports:
            return score
        return {**blank_terms, **metrics, "score": score, "acc": accuracy(found, route["full"])}

    return result

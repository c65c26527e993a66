"""What a rehearsal shows of a row: the prompt that the model saw, and each reply's score."""

import math
from typing import Any

from verl_assets.masking import redact
from verl_assets.rehearsal.scripted_rows import ScriptedRow
from verl_assets.rehearsal.worker.record import ScriptedRollout


def row_report(case: ScriptedRow, rollouts: list[ScriptedRollout]) -> dict[str, Any]:
    """Return one of the `rows` of `rehearse --json`."""
    first = rollouts[0]
    prompt = next(iter(first.get("shown", [])), None)
    own = case.script.functions if case.script else ()
    return {
        "file": case.file,
        "row": case.row.index,
        "data_source": case.row.values.get("data_source"),
        "tokens": first.get("prompt_tokens", first.get("tokens")),
        "prompt": prompt,
        "functions": [name for name in own if prompt and name in prompt],
        "replies": [_reply(rollout) for rollout in rollouts if "reply" in rollout],
    }


def _reply(rollout: ScriptedRollout) -> dict[str, Any]:
    score, shown = rollout.get("score"), rollout.get("shown", [])
    is_known = rollout["scored"] and score is not None and math.isfinite(score)
    reply: dict[str, Any] = {"kind": rollout["reply"], "text": rollout["turns"][0]}
    if "tool" in rollout:
        reply |= {"tool": rollout["tool"], "result": redact(shown[1]) if shown[1:] else None}
    result = rollout.get("result") if is_known else None
    values = (
        {key: _finite(item) for key, item in result.items()} if isinstance(result, dict) else {}
    )
    return {**reply, "score": score if is_known else None, "values": values}


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    return None if isinstance(value, float) and not math.isfinite(value) else value

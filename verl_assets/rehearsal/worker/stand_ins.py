"""What takes the place of the GPUs and of Ray: the model server, the queue and the actors."""

import contextvars
import logging
import re
from typing import Any

import torch
from tensordict import NonTensorData, NonTensorStack, TensorDict
from verl.experimental.reward_loop.reward_loop import RewardLoopWorker
from verl.workers.rollout.replica import TokenOutput

from .record import ScriptedRollout, Seen

ROLLOUT: contextvars.ContextVar[ScriptedRollout] = contextvars.ContextVar("rollout")
"""The scripted rollout that the running task belongs to."""


class Queue:
    """TransferQueue, in a dict."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[str, Any]] = {}

    def _ignore(self, **_: Any) -> None:
        pass

    init = kv_batch_put = kv_clear = _ignore

    async def async_kv_put(self, **_: Any) -> None:
        pass

    async def async_kv_batch_put(self, keys: list[str], fields: list[Any], **_: Any) -> None:
        self.rows.update(zip(keys, fields, strict=True))

    def kv_batch_get(self, keys: list[str], select_fields: list[str], **_: Any) -> Any:
        def column(values: list[Any]) -> Any:
            if torch.is_tensor(values[0]):
                return torch.nested.as_nested_tensor(values, layout=torch.jagged)
            return NonTensorStack(*map(NonTensorData, values))

        columns = {name: column([self.rows[key][name] for key in keys]) for name in select_fields}
        return TensorDict(columns, batch_size=len(keys))


class ScriptedModel:
    """Says each rollout's `turns`, and notes what it was shown."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    async def generate(self, prompt_ids: list[int], **_: Any) -> Any:
        rollout, tokenizer = ROLLOUT.get(), self._tokenizer
        shown, turns = rollout.setdefault("shown", []), rollout["turns"]
        rollout.setdefault("prompt_tokens", len(prompt_ids))
        shown.append(tokenizer.decode(prompt_ids[rollout.get("tokens", 0) :]))
        text = turns[min(len(shown), len(turns)) - 1]
        reply = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
        rollout["tokens"] = len(prompt_ids) + len(reply)
        return TokenOutput(token_ids=reply)


class _Rewards(RewardLoopWorker):
    async def _post_request(self, *_: Any, **__: Any) -> dict[str, Any]:
        """What vLLM or SGLang would answer for a reward model."""
        ROLLOUT.get()["scored"] = False
        return {"data": [{"probs": [0.0], "embedding": [0.0]}]}


class RewardActor:
    """verl's reward worker, called as `compute_score.remote(data)`."""

    def __init__(self, config: Any) -> None:
        self._worker, self.compute_score = _Rewards(config), self
        self._is_colocated = not config.reward.reward_model.enable_resource_pool

    async def remote(self, data: Any) -> dict[str, Any]:
        rollout = ROLLOUT.get()
        if not rollout["scored"]:
            return {"reward_score": 0.0, "reward_extra_info": {"acc": 0.0}}
        rollout["step"] = "reward"
        result: dict[str, Any] = await self._worker.compute_score(data)
        if self._is_colocated and not rollout["scored"]:
            # The trainer asks such a reward model after the rollouts, and wants only the score.
            result.setdefault("reward_extra_info", {"acc": 0.0})
        score = result["reward_score"]
        is_number = hasattr(score, "__float__") and not isinstance(score, str)
        rollout["step"], rollout["score"] = "result", float(score) if is_number else None
        # verl keeps a mapping whole, and for a number makes up an `acc` of the same value.
        extra = result.get("reward_extra_info", {})
        rollout["result"] = _plain(extra) if "score" in extra else _plain(score)
        return result


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


class Warnings(logging.Handler):
    """verl logs a cut prompt, an unknown tool and a failed one, and carries on."""

    def emit(self, record: logging.LogRecord) -> None:
        if "agent_loop" in record.pathname and (rollout := ROLLOUT.get(None)) is not None:
            rollout.setdefault("warnings", []).append(record.getMessage()[:600])


class SandboxFailures(logging.Handler):
    """verl counts a call that got no answer as a failed test, in a thread that knows no rollout."""

    def __init__(self, seen: Seen) -> None:
        super().__init__(logging.ERROR)
        self._seen = seen

    def emit(self, record: logging.LogRecord) -> None:
        if re.search("Sandbox API call failed|SandboxError", message := record.getMessage()):
            self._seen.setdefault("sandbox_error", message.rpartition("Request Error: ")[2][:600])

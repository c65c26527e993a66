"""What takes the place of the GPUs and of Ray: the model server, the queue and the actors."""

import contextvars
import logging
from typing import Any

import torch
from tensordict import NonTensorData, NonTensorStack, TensorDict
from verl.experimental.reward_loop.reward_loop import RewardLoopWorker
from verl.workers.rollout.replica import TokenOutput

ATTEMPT: contextvars.ContextVar[dict[str, Any]] = contextvars.ContextVar("attempt")
"""The scripted attempt that the running task belongs to."""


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
    """Says each attempt's `turns`, and notes what it was shown."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    async def generate(self, prompt_ids: list[int], **_: Any) -> Any:
        attempt, tokenizer = ATTEMPT.get(), self._tokenizer
        shown, turns = attempt.setdefault("shown", []), attempt["turns"]
        attempt.setdefault("prompt_tokens", len(prompt_ids))
        shown.append(tokenizer.decode(prompt_ids[attempt.get("tokens", 0) :]))
        text = turns[min(len(shown), len(turns)) - 1]
        reply = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
        attempt["tokens"] = len(prompt_ids) + len(reply)
        return TokenOutput(token_ids=reply)


class _Rewards(RewardLoopWorker):
    async def _post_request(self, *_: Any, **__: Any) -> dict[str, Any]:
        """What vLLM or SGLang would answer for a reward model."""
        ATTEMPT.get()["scored"] = False
        return {"data": [{"probs": [0.0], "embedding": [0.0]}]}


class RewardActor:
    """verl's reward worker, called as `compute_score.remote(data)`."""

    def __init__(self, config: Any) -> None:
        self._worker, self.compute_score = _Rewards(config), self
        self._is_colocated = not config.reward.reward_model.enable_resource_pool

    async def remote(self, data: Any) -> dict[str, Any]:
        attempt = ATTEMPT.get()
        if not attempt["scored"]:
            return {"reward_score": 0.0, "reward_extra_info": {"acc": 0.0}}
        attempt["step"] = "reward"
        result: dict[str, Any] = await self._worker.compute_score(data)
        if self._is_colocated and not attempt["scored"]:
            # The trainer asks such a reward model after the rollouts, and wants only the score.
            result.setdefault("reward_extra_info", {"acc": 0.0})
        score = result["reward_score"]
        is_number = hasattr(score, "__float__") and not isinstance(score, str)
        attempt.update(step="result", score=float(score) if is_number else None, result=repr(score))
        return result


class Warnings(logging.Handler):
    """verl logs a cut prompt, an unknown tool and a failed one, and carries on."""

    def emit(self, record: logging.LogRecord) -> None:
        if "agent_loop" in record.pathname and (attempt := ATTEMPT.get(None)) is not None:
            attempt.setdefault("warnings", []).append(record.getMessage()[:600])


class SandboxFailures(logging.Handler):
    """verl counts a call that got no answer as a failed test, in a thread that knows no attempt."""

    def __init__(self, seen: dict[str, Any]) -> None:
        super().__init__(logging.ERROR)
        self._seen = seen

    def emit(self, record: logging.LogRecord) -> None:
        if "Sandbox API call failed" in (message := record.getMessage()):
            self._seen.setdefault("sandbox_error", message.rpartition("Request Error: ")[2][:600])

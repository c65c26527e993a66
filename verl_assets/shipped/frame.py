"""What every reward does around its grader: find the final reply, add the terms, face a trainer."""

import asyncio
import functools
import json
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from verl_assets.shipped.graders import Call, Grading
from verl_assets.shipped.results import accuracy, score_of
from verl_assets.shipped.turns import read_rollout

_THREADS = 256


@dataclass(frozen=True)
class Frame:
    grading: Grading
    thinking: str = "auto"
    full_reward: float = 1.0
    second_opinion: Grading | None = None
    """Gives the share that is right of a reply which `grading` does not pay."""
    terms: Mapping[str, tuple[float, Callable[[Call], float]]] = field(default_factory=dict)
    """Each term's weight and function, by its name."""

    def compute_score(
        self,
        data_source: str,
        solution_str: str,
        ground_truth: Any,
        extra_info: Any = None,
        **settings: Any,
    ) -> Any:
        rollout = read_rollout(
            solution_str,
            settings.get("thinking") or self.thinking,
            is_opened=bool(settings.get("opens_thinking")),
            turns=int((extra_info or {}).get("num_turns") or 0),
        )
        call = Call(data_source, solution_str, rollout, ground_truth, extra_info, settings)
        result = self.grading(call)
        if not (self.terms or self.second_opinion):
            return result
        score, acc = score_of(result), accuracy(result, self.full_reward)
        judge = self.second_opinion if settings.get("second_opinion", True) else None
        if judge and acc < 1 and judge(call):
            score, acc = self.full_reward, 1.0
        values = {name: term(call) for name, (_, term) in self.terms.items()}
        score += sum(weight * values[name] for name, (weight, _) in self.terms.items())
        metrics = result if isinstance(result, dict) else {}
        return {**metrics, "score": score, "acc": acc, **values}

    async def compute_score_async(self, *arguments: Any, **keywords: Any) -> Any:
        """For a reward that waits on a server. verl has too few threads to keep one busy."""
        score = functools.partial(self.compute_score, *arguments, **keywords)
        return await asyncio.get_running_loop().run_in_executor(_threads(os.getpid()), score)

    def trl_reward(self, prompts: list[Any], completions: list[Any], **columns: Any) -> list[float]:
        """The same reward for TRL's `GRPOTrainer`, which gives each column of the rows as a list.

        A keyword that is text, a number or a boolean is one of verl's `reward_kwargs`.
        """
        settings = {k: v for k, v in columns.items() if isinstance(v, (str, int, float))}
        absent = [None] * len(completions)

        def result(at: int) -> Any:
            completion, ids = completions[at], (columns.get("completion_ids") or absent)[at]
            turns = 2 if isinstance(completion, str) else 1 + len(completion)
            return self.compute_score(
                columns["data_source"][at],
                _as_verl_decodes(completion),
                columns["reward_model"][at]["ground_truth"],
                {"num_turns": turns, **((columns.get("extra_info") or absent)[at] or {})},
                **settings,
                **({} if ids is None else {"response_tokens": len(ids)}),
            )

        results = list(_threads(os.getpid()).map(result, range(len(completions))))
        if results and (log := columns.get("log_metric")):
            log("acc", sum(accuracy(each, self.full_reward) for each in results) / len(results))
            for name in self.terms:
                log(name, sum(each[name] for each in results) / len(results))
        return list(map(score_of, results))


@functools.cache
def _threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(_THREADS)


def _as_verl_decodes(completion: Any) -> str:
    """TRL gives a chat's completion as messages, with any thinking and tool calls parsed out."""
    if isinstance(completion, str):
        return completion
    turns = [f"{message.get('role', 'assistant')}\n{_written(message)}" for message in completion]
    return "\n".join(turns).partition("\n")[2]


def _written(message: dict[str, Any]) -> str:
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(part.get("text") or "" for part in text)
    if thought := message.get("reasoning_content") or message.get("thinking"):
        text = f"<think>{thought}</think>{text}"
    calls = (call.get("function", call) for call in message.get("tool_calls") or ())
    return text + "".join(f"\n<tool_call>\n{json.dumps(call)}\n</tool_call>" for call in calls)

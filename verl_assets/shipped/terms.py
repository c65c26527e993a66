"""The built-in terms of a reward. Each gives a value from 0 to 1, which its weight multiplies."""

import functools
import logging
import re
import threading
from collections.abc import Callable
from typing import Any

from verl_assets.shipped.graders import Call

_CHARACTERS_PER_TOKEN = 4
_LOADING = threading.Lock()


def format_term(markers: dict[str, str], *, needs_thinking: bool) -> Callable[[Call], float]:
    """Closed thinking, then a marked answer. `markers` has a pattern for each `data_source`."""

    def value(call: Call) -> float:
        marker = markers.get(call.data_source) or markers[""]
        is_marked = re.search(marker, call.rollout.final.rstrip())
        thinking = call.settings.get("thinking")  # a mix's or the trainer's, over the recipe's
        needs_thought = thinking != "off" if thinking else needs_thinking
        return float(bool(is_marked) and (call.rollout.has_thought or not needs_thought))

    return value


def pattern_term(pattern: str) -> Callable[[Call], float]:
    compiled = re.compile(pattern, re.DOTALL)
    return lambda call: float(bool(compiled.search(call.rollout.last_turn.strip())))


def length_term(from_tokens: int, to_tokens: int) -> Callable[[Call], float]:
    def value(call: Call) -> float:
        return min(max((_tokens(call) - from_tokens) / (to_tokens - from_tokens), 0.0), 1.0)

    return value


def _tokens(call: Call) -> int:
    """Of the whole rollout, since the thinking is most of what a length term is for."""
    if (counted := call.settings.get("response_tokens")) is not None:
        return int(counted)
    with _LOADING:
        tokenizer = _tokenizer(call.settings.get("tokenizer"))
    if tokenizer is None:
        return len(call.text) // _CHARACTERS_PER_TOKEN
    return len(tokenizer.encode(call.text, add_special_tokens=False, verbose=False))


@functools.cache
def _tokenizer(model: str | None) -> Any:
    if not model:
        logging.getLogger("reward").warning(
            "The length term was given no `tokenizer` in reward_kwargs, so it estimates the tokens."
        )
        return None
    from transformers import AutoTokenizer

    if model.startswith("hdfs://"):
        from verl.utils.fs import copy_to_local

        model = copy_to_local(model)
    # verl's reward worker has already loaded the same tokenizer in the same way.
    return AutoTokenizer.from_pretrained(model, trust_remote_code=True)

"""Dialogues whose turns name no role: texts that alternate, or pairs of a question and a reply."""

import functools
from typing import Any

from verl_assets.drafting import shapes
from verl_assets.drafting.fields import Field, as_json, json_list

_PAIRS = (
    ("input", "output"),
    ("human", "assistant"),
    ("user", "assistant"),
    ("question", "answer"),
    ("prompt", "response"),
)


def as_messages(field: Field) -> str | None:
    """A template that gives the field as JSON messages, or None if it is in no such shape."""
    if field.holds(lambda texts: shapes.is_texts(texts) and len(texts) % 2 == 0):
        return json_list(field, as_json(role="loop.cycle('user', 'assistant')", content="item"))
    for asked, replied in ((0, 1), *_PAIRS):
        if field.holds(functools.partial(_are_pairs, keys=(asked, replied))):
            first = as_json(role="'user'", content=f"item[{asked!r}]")
            second = as_json(role="'assistant'", content=f"item[{replied!r}]")
            return json_list(field, f"{first},{second}")
    return None


def _are_pairs(turns: Any, keys: tuple[Any, Any]) -> bool:
    def is_pair(turn: Any) -> bool:
        if isinstance(turn, list):
            return keys == (0, 1) and len(turn) == 2 and shapes.is_texts(turn)
        return isinstance(turn, dict) and turn.keys() == set(keys)

    return isinstance(turns, list) and all(map(is_pair, turns))

"""Dialogues whose turns name no role: texts that alternate, or pairs of a question and a reply."""

from typing import Any

from verl_assets.drafting import shapes
from verl_assets.drafting.fields import Field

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
        return _each(field, _message("loop.cycle('user', 'assistant')", "turn"))
    for keys in ((0, 1), *_PAIRS):
        if field.holds(lambda turns: _are_pairs(turns, keys)):  # noqa: B023
            asked, replied = (f"turn[{key!r}]" for key in keys)
            return _each(
                field, f"""{_message("'user'", asked)},{_message("'assistant'", replied)}"""
            )
    return None


def _are_pairs(turns: Any, keys: tuple[Any, Any]) -> bool:
    def is_pair(turn: Any) -> bool:
        if isinstance(turn, list):
            return keys == (0, 1) and len(turn) == 2 and shapes.is_texts(turn)
        return isinstance(turn, dict) and turn.keys() == set(keys)

    return isinstance(turns, list) and all(map(is_pair, turns))


def _message(role: str, content: str) -> str:
    return f"{{{{ dict(role={role}, content={content}) | tojson }}}}"


def _each(field: Field, messages: str) -> str:
    gap = "{{ '' if loop.last else ',' }}"
    return f"[{{% for turn in {field.expression} or [] %}}{messages}{gap}{{% endfor %}}]"

"""One row's messages, read from OpenAI's or ShareGPT's spelling with nothing left out.

Parquet's structs cannot hold tool calls: they pad each with the others' arguments. So an export
has every dialogue as `role` and `content`, and any dialogue that holds more also as JSON text.
"""

import functools
import itertools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from verl_assets.errors import RowError
from verl_assets.formats.tool_calls import Message, read_calls
from verl_assets.records.values import from_json, parsed, shorten, to_json, to_text
from verl_assets.schema.types import ROLES

DIALOGUE = "dialogue"
"""The column with the JSON text."""

_CALLS = ("function_call", "tool_call")
_ROLES = {
    **{role: role for role in ROLES},
    "human": "user",
    "developer": "system",
    **dict.fromkeys(("gpt", "model", *_CALLS), "assistant"),
    **dict.fromkeys(("observation", "function", "tool_response", "ipython"), "tool"),
}
_REASONING = ("reasoning_content", "reasoning", "thinking")
_TRAINED = (
    *("weight", "loss", "loss_mask", "step_loss_mask", "loss_weight", "loss_scale"),
    *("train", "training", "trainable"),
)
"""Keys by which trainers mark a turn that is to be learned. torchtune's `masked` is the reverse."""
_OFF = ("0", "0.0", "false", "no")
_THOUGHT = re.compile(r"\s*<think>.*?</think>\s*", re.DOTALL)
_TAGGED_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)


def read_dialogue(value: Any) -> list[Message]:
    """Each message has a known `role`, text as `content`, and whatever else the source gave it."""
    value = parsed(value)
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise RowError(
            "bad_messages", "the field is not a list of messages; for text, use `content`"
        )
    return [_message(at, item) for at, item in enumerate(value)]


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return {"from", "value"} <= value.keys() or (
        "role" in value and not value.keys().isdisjoint(("content", "tool_calls"))
    )


def _message(at: int, item: dict[str, Any]) -> Message:
    rest = {key: value for key, value in item.items() if value not in (None, [])}
    speaker = rest.pop("role", None) or rest.pop("from", None)
    spelled = str(speaker).strip().lower()
    if spelled not in _ROLES:
        has = "no role" if speaker is None else f"the role {shorten(to_text(speaker), 40)!r}"
        raise RowError("bad_role", f"message {at} has {has}; verl takes {', '.join(ROLES)}")
    role, content = _ROLES[spelled], rest.pop("content" if "content" in rest else "value", None)
    rest = {key: value for key, value in rest.items() if value != ""}
    calls = [call for key in ("tool_calls", "function_call") for call in _popped_calls(rest, key)]
    if role == "assistant" and isinstance(content, list) and any(map(_thought, content)):
        earlier = [rest.pop(key) for key in _REASONING if key in rest]
        thoughts = [*map(to_text, earlier), *filter(None, map(_thought, content))]
        rest["reasoning_content"] = "\n".join(thoughts)
        content = [part for part in content if not _thought(part)]
    if spelled in _CALLS and content is not None:
        content, written = _thought_and_calls(content)
        calls += written
    if calls and role != "assistant":
        raise RowError("bad_messages", f"message {at} calls a tool, but is the {role}'s")
    if calls:
        rest["tool_calls"] = calls
    if content is None and item.get("content") == []:
        content = [] if role == "tool" else ""
    if content is None and not (calls or any(key in rest for key in _REASONING)):
        raise RowError("null_content", f"the content of message {at} is null")
    if role == "assistant" and rest and _has_no_loss(at, rest):
        rest["weight"] = 0
    return {"role": role, "content": _text(content, role), **rest}


def _has_no_loss(at: int, message: dict[str, Any]) -> bool:
    marks = {key: message[key] for key in (*_TRAINED, "masked") if key in message}
    for key, mark in marks.items():
        if isinstance(mark, list | dict):
            detail = f"the `{key}` of message {at} has several values, and a turn takes only one"
            raise RowError("bad_messages", detail)
    is_off = {key: to_text(mark).strip().lower() in _OFF for key, mark in marks.items()}
    return not is_off.pop("masked", True) or any(is_off.values())


def _thought(part: Any) -> str | None:
    """The text of a part such as {type: thinking, thinking: ...}."""
    if not isinstance(part, dict) or part.get("type") not in _REASONING:
        return None
    text = part.get(part["type"]) or part.get("text")
    return text if isinstance(text, str) else None


def _popped_calls(message: dict[str, Any], key: str) -> list[dict[str, Any]]:
    return read_calls(message.pop(key)) if key in message else []


def _thought_and_calls(content: Any) -> tuple[str, list[dict[str, Any]]]:
    """ShareGPT's `function_call`: JSON, perhaps in tags, perhaps after some reasoning."""
    if not isinstance(content, str) or content.lstrip().startswith(("{", "[")):
        return "", read_calls(content)
    thought = match[0] if (match := _THOUGHT.match(content)) else ""
    rest = content[len(thought) :]
    if tagged := _TAGGED_CALL.findall(rest):
        return (thought + _TAGGED_CALL.sub("", rest)).strip(), read_calls(tagged)
    return thought.strip(), read_calls(rest)


def _text(content: Any, role: str) -> str:
    if not isinstance(content, list):
        return "" if content is None else to_text(content)
    parts = list(map(_part, content))
    if role == "tool" and (None in parts or not parts or isinstance(content[0], str)):
        return to_json(content)  # the tool returned a list
    if None in parts:
        odd = content[parts.index(None)]
        kind = odd.get("type") if isinstance(odd, dict) else type(odd).__name__
        raise RowError(
            "bad_messages", f"a message has a part of type {kind!r}, which is not text or media"
        )
    return "".join(map(str, parts))


def _part(part: Any) -> str | None:
    if not isinstance(part, dict):
        return part if isinstance(part, str) else None
    if kind := media_kind(part):
        return f"<{kind}>"
    is_text = str(part.get("type") or "text").endswith("text")
    return part["text"] if is_text and isinstance(part.get("text"), str) else None


def media_kind(part: dict[str, Any]) -> str | None:
    """`image`, `video` or `audio`, for a part such as `image_url` or `input_audio`."""
    kind = str(part.get("type")).removeprefix("input_").removesuffix("_url")
    return kind if kind in ("image", "video", "audio") else None


def without_padding(value: Any) -> Any:
    """A value from a struct column, less the nulls that stand for other rows' keys."""
    if isinstance(value, dict):
        return {key: without_padding(item) for key, item in value.items() if item is not None}
    return list(map(without_padding, value)) if isinstance(value, list) else value


def is_plain(messages: list[Message]) -> bool:
    """Whether verl's own datasets read it rightly. They template each message alone, and chat
    templates put two results in a row into one turn."""
    pairs = itertools.pairwise(message["role"] for message in messages)
    return all(len(message) == 2 for message in messages) and ("tool", "tool") not in pairs


def as_text(message: Message) -> str:
    """The content, with the reasoning and calls written into it as most open models write them."""
    if len(message) == 2:
        return str(message["content"])
    thoughts = [f"<think>\n{to_text(message[k])}\n</think>" for k in _REASONING if k in message]
    spell = functools.partial(json.dumps, ensure_ascii=False, default=str)
    functions = [call["function"] for call in message.get("tool_calls", ())]
    calls = [f"<tool_call>\n{spell(function)}\n</tool_call>" for function in functions]
    return "\n".join(filter(None, [*thoughts, message["content"], *calls]))


def flattened(messages: Iterable[Message]) -> list[Message]:
    return [{"role": message["role"], "content": as_text(message)} for message in messages]


def restored(row: Mapping[str, Any], key: str) -> Any:
    """An exported row's messages, from the column `key`, as the chat template gets them."""
    return from_json(row[DIALOGUE]) if row.get(DIALOGUE) else row[key]

"""Reading the function calls in a reply, in each format that verl has a parser for.

verl drops special tokens before a reward sees the reply, so the formats that are made of them
(gpt-oss, kimi, gemma4 and DeepSeek's DSML) are read with and without.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

Call = tuple[str, dict[str, Any]]

_JSON = json.JSONDecoder()
_DSML = "(?:\uff5cDSML\uff5c)?"
_WRAPPER = rf"<((?:seed:|minimax:)?tool_call|{_DSML}tool_calls)>"
# gpt-oss, then kimi. JSON arguments follow.
_HEADER = re.compile(
    r"to=functions\.([\w.-]+)(?:\s|<\|\w+\|>|commentary|json){0,9}(?=\{)"
    r"|(?:<\|tool_call_begin\|>\s*(?:functions\.)?|functions\.(?=[\w.-]{1,99}:\d))"
    r"([\w.-]+)(?::\d+)?\s*(?:<\|tool_call_argument_begin\|>\s*)?(?=\{)"
)
_ANALYSIS = re.compile(r"<\|channel\|>analysis<\|message\|>.*?(?:<\|end\|>|\Z)", re.DOTALL)
_GEMMA_CALL = re.compile(r"call:([\w.-]+)(?=\{)")
_GEMMA_QUOTE = '<|"|>'
_GEMMA_KEY = re.compile(r'\s*(?:<\|"\|>)?([\w.-]+)(?:<\|"\|>)?\s*:\s*')
# Where its quotes were dropped, a text may hold commas.
_GEMMA_BARE = {"}": re.compile(r"(?:(?!,[\w.-]+:)[^}])*"), "]": re.compile(r"[^,\]]*")}


class Untyped(str):
    """An argument from a format that does not quote text: `5` may be a number or a text."""


def read_calls(reply: str) -> list[Call] | None:
    """The reply's calls in order, or None if one of them is malformed or cut off."""
    try:
        for reader in (_wrapped_calls, _json_calls, _calls_with_headers, _gemma_calls):
            if calls := list(reader(reply)):
                return calls
    except (ValueError, RecursionError):
        return None
    return []


def _sections(text: str, opening: str, closing: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each opening tag with its content. `closing` may refer to the opening's groups."""
    pattern, at = re.compile(opening), 0
    while tag := pattern.search(text, at):
        at = text.index(tag.expand(closing), tag.end())
        yield tag, text[tag.end() : at]


def _wrapped_calls(reply: str) -> Iterator[Call]:
    for _, content in _sections(reply, _WRAPPER, r"</\1>"):
        body = content.strip()
        if body.startswith("{"):
            yield _json_call(json.loads(body))
        elif body.startswith("<function="):
            yield from _function_tags(body)
        elif body.startswith("<"):
            yield from _invoke_tags(body)
        else:
            yield _glm_call(body)


def _json_call(value: Any) -> Call:
    """hermes."""
    call = value if isinstance(value, dict) else {}
    name, arguments = call.get("name"), call.get("arguments")
    arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    if not (isinstance(name, str) and isinstance(arguments, dict)):
        raise ValueError("a call needs a name and arguments")
    return name, arguments


def _json_calls(reply: str) -> Iterator[Call]:
    """hermes, where the tokenizer counts its tags as special: the reply is nothing but calls."""
    rest = reply.strip()
    if not re.match(r'\[?\s*\{\s*"(?:name|arguments)"', rest):
        return
    while rest:
        value, end = _JSON.raw_decode(rest)
        yield from map(_json_call, value if isinstance(value, list) else [value])
        rest = rest[end:].lstrip()


def _function_tags(body: str) -> Iterator[Call]:
    """qwen3_coder and seed."""
    for function, inside in _sections(body, r"<function=([^<>]+)>", "</function>"):
        tags = _sections(inside, r"<parameter=([^<>]+)>", "</parameter>")
        yield function[1].strip(), {tag[1].strip(): Untyped(text.strip()) for tag, text in tags}


def _invoke_tags(body: str) -> Iterator[Call]:
    """minimax and deepseek_v4, which says whether each argument is text."""
    parameter = rf'<({_DSML})parameter name="([^"]+)"(?: string="(true|false)")?>'
    for function, inside in _sections(body, rf'<({_DSML})invoke name="([^"]+)">', r"</\1invoke>"):
        arguments = {
            tag[2]: text if tag[3] == "true" else Untyped(text.strip())
            for tag, text in _sections(inside, parameter, r"</\1parameter>")
        }
        yield function[2], arguments


def _glm_call(body: str) -> Call:
    pairs = _sections(body, r"<arg_key>([^<]+)</arg_key>\s*<arg_value>", "</arg_value>")
    name = body.partition("<arg_key>")[0].strip()
    return name, {tag[1].strip(): Untyped(text.strip()) for tag, text in pairs}


def _calls_with_headers(reply: str) -> Iterator[Call]:
    text, at = _ANALYSIS.sub("", reply), 0
    while header := _HEADER.search(text, at):
        arguments, at = _JSON.raw_decode(text, header.end())
        yield header[1] or header[2], arguments


def _gemma_calls(reply: str) -> Iterator[Call]:
    at = 0
    while call := _GEMMA_CALL.search(reply, at):
        arguments, at = _gemma_value(reply, call.end(), "}")
        yield call[1], arguments


def _gemma_value(text: str, at: int, closing: str) -> tuple[Any, int]:
    """The value that starts at a position inside a list or mapping, and where it ends."""
    if text.startswith(_GEMMA_QUOTE, at):
        end = text.index(_GEMMA_QUOTE, at + len(_GEMMA_QUOTE))
        return text[at + len(_GEMMA_QUOTE) : end], end + len(_GEMMA_QUOTE)
    if not text.startswith(("{", "["), at):
        bare = _GEMMA_BARE[closing].match(text, at)
        return (Untyped(bare[0].strip()), bare.end()) if bare else ("", at)
    closing, at = "}" if text[at] == "{" else "]", at + 1
    items: dict[str | int, Any] = {}
    while not text.startswith(closing, at):
        key = _GEMMA_KEY.match(text, at) if closing == "}" else None
        if at >= len(text) or (closing == "}" and not key):
            raise ValueError("the call is malformed")
        value, at = _gemma_value(text, key.end() if key else at, closing)
        items[key[1] if key else len(items)] = value
        at += text.startswith(",", at) + text.startswith(", ", at)
    return items if closing == "}" else list(items.values()), at + 1

"""Whether the function calls in a reply are the expected ones.

An expected call is `{"name": ..., "arguments": PATTERN}`. A pattern stands for a mapping. It has
`required` and `optional`, which give the accepted values of each key. A mapping among those values
is a pattern again.
"""

import ast
import json
import re
import warnings
from typing import Any

from verl_assets.shipped.call_formats import Call, Untyped, read_calls

# What BFCL ignores in a text, less a number's sign and decimal point.
_IGNORED = re.compile(r"[\s,/_*^]|\.(?!\d)|(?<=\w)-|-(?!\d)")
_WORD = re.compile(r"[^\W\d_]{2,}")
_UNSPACED = re.compile("(?=([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{2}))")
# A bare "I do not know" says nothing of the functions, and would fit every row.
_DECLINES = re.compile(
    r"(?:n['\u2019]t|\bnot)\b(?! know)|\b(?:cannot|no|none|sorry|unable|unfortunately|need|please"
    r"|outside|beyond|functions?|tools?)\b",
    re.IGNORECASE,
)
_FILLERS = {"the", "and", "for", "this", "that", "with", "what", "you", "can", "are", "from"}
_CALL_MARKUP = re.compile(r"tool_calls?[|>_]|<function=|<invoke |\bto=functions\.")


def makes_calls(reply: str, expected: list[dict[str, Any]], *, as_bfcl: bool) -> bool:
    """The reply must make each expected call and no other, in any order.

    `as_bfcl` compares as its checker does: text without case, spaces and punctuation, and a list
    of floats only with floats.
    """
    calls = read_calls(reply)
    if calls is None or len(calls) != len(expected):
        return False
    fitting = [
        [at for at, call in enumerate(calls) if _is_call(call, each, as_bfcl)] for each in expected
    ]
    taken_by: dict[int, int] = {}

    def assign(wanted: int, tried: set[int]) -> bool:
        """A call may fit several expected ones, so an earlier choice may have to move."""
        for at in fitting[wanted]:
            if at not in tried:
                tried.add(at)
                if at not in taken_by or assign(taken_by[at], tried):
                    taken_by[at] = wanted
                    return True
        return False

    return all(assign(wanted, set()) for wanted in range(len(expected)))


def _is_call(call: Call, expected: dict[str, Any], as_bfcl: bool) -> bool:
    return call[0] == expected["name"] and _fits(call[1], expected["arguments"], as_bfcl)


def _fits(value: Any, accepted: Any, as_bfcl: bool) -> bool:
    if isinstance(value, Untyped) and not isinstance(accepted, str):
        value = _typed(value)
    if isinstance(accepted, dict):
        options = {**accepted["required"], **accepted["optional"]}
        return (
            isinstance(value, dict)
            and accepted["required"].keys() <= value.keys() <= options.keys()
            and all(
                any(_fits(item, option, as_bfcl) for option in options[key])
                for key, item in value.items()
            )
        )
    if isinstance(accepted, list):
        if not (isinstance(value, list) and len(value) == len(accepted)):
            return False
        pairs = list(zip(value, accepted, strict=True))
        if as_bfcl and any((type(one), type(other)) == (int, float) for one, other in pairs):
            return False
        return all(_fits(one, other, as_bfcl) for one, other in pairs)
    if isinstance(accepted, str) and isinstance(value, str):
        if as_bfcl and _plain(accepted):
            return _plain(value) == _plain(accepted)
        return value == (accepted.strip() if isinstance(value, Untyped) else accepted)
    return bool(value == accepted) and isinstance(value, bool) == isinstance(accepted, bool)


def _plain(text: str) -> str:
    return _IGNORED.sub("", text).lower().replace("'", '"')


def _typed(text: str) -> Any:
    """verl's parsers read JSON, and Python's literals too."""
    for read in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return read(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def answers_in_words(reply: str, question: str, functions: list[str]) -> bool:
    """What a row that expects no call asks for: no attempt at one, and a sentence that declines,
    asks for more, or speaks of the question's subject without merely repeating it."""
    names = "|".join(map(re.escape, functions))
    spelled_out = rf"""^\W{{0,20}}(?:{names})\(|["']name["']\s*:\s*["'](?:{names})["']"""
    if read_calls(reply) != [] or _CALL_MARKUP.search(reply):
        return False
    if functions and re.search(spelled_out, reply.strip()):
        return False
    said, asked = _words(reply), _words(question)
    if len(said) < 3 or said <= asked:
        return False
    # The words that decline are known only in English.
    is_other_script = sum(word.isascii() for word in said) < len(said) / 2
    is_on_subject = sum(len(word) > 2 for word in said & asked - _FILLERS) >= (
        1 if len(said) > 12 else 2
    )
    return is_other_script or is_on_subject or bool(_DECLINES.search(reply))


def _words(text: str) -> set[str]:
    """In scripts that are written without spaces, each pair of characters counts as a word."""
    return {*_WORD.findall(text.lower()), *_UNSPACED.findall(text)}

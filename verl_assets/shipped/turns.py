"""Telling a model's final reply from its thinking, its earlier turns and the output of tools.

verl decodes a whole rollout into one text and drops the special tokens. What is left between two
turns is the name of a role, or the tags that the chat template puts around a tool's output.
"""

import re
from dataclasses import dataclass

_OPENED, _CLOSED = "<think>", "</think>"
_ASSISTANT = r"^assistant\n|(?<! )assistant\n\n|<[|\uff5c][Aa]ssistant[|\uff5c]>"
_OTHER_ROLE = r"^(?:user|tool)\n|ipython\n\n|<[|\uff5c](?:[Uu]ser|observation)[|\uff5c]>"
_TOOL_OUTPUT = re.compile(r"</?tool_response>|<\uff5ctool\u2581outputs?\u2581(?:begin|end)\uff5c>")
_OWN_TURN = re.compile(_ASSISTANT, re.MULTILINE)
# These could be a reply's own words, so they count only where verl counted several turns.
_OWN_TURN_AMONG_MANY = re.compile(
    rf"{_ASSISTANT}|^model\n|^Assistant:|\[/(?:INST|TOOL_RESULTS)\]"
    r"|(?<=\S)assistant(?=[A-Z0-9#<\\])",
    re.MULTILINE,
)
_OTHER_TURN = re.compile(_OTHER_ROLE, re.MULTILINE)


@dataclass(frozen=True)
class Rollout:
    """What a model wrote for one prompt."""

    transcript: str
    """All of it, with the tools' output."""
    last_turn: str
    """The model's last turn, with its thinking."""
    final: str
    """What follows the thinking."""
    has_thought: bool
    is_answered: bool
    """False where the thinking never ended, or was required and is missing."""


def read_rollout(text: str, thinking: str, *, is_opened: bool = False, turns: int = 0) -> Rollout:
    """`is_opened` says that the chat template wrote `<think>`. `turns` is verl's `num_turns`."""
    if thinking == "off":
        return Rollout(text, text, text, _CLOSED in text, True)
    before, closed, _ = text.partition(_CLOSED)
    if (is_opened or closed) and _OPENED not in before:
        text = f"{_OPENED}{text}"
    turn = text[_last_turn_start(text, turns) :]
    _, closed, final = turn.rpartition(_CLOSED)
    # Thinking that an earlier turn left open still is, so a forged turn cannot end it.
    is_cut_off = text.rfind(_OPENED) > text.rfind(_CLOSED) and (turns <= 2 or _OPENED in final)
    if is_cut_off or (thinking == "required" and not closed):
        return Rollout(text, turn, "", False, False)
    return Rollout(text, turn, final.lstrip("\n") if closed else final, bool(closed), True)


def _last_turn_start(text: str, turns: int) -> int:
    """The text's end, if it stops in a turn that is not the model's."""
    own = _last(_OWN_TURN_AMONG_MANY if turns > 2 else _OWN_TURN, text)
    other, tag = _last(_OTHER_TURN, text), _last(_TOOL_OUTPUT, text)
    if tag and not (own and own.start() >= tag.start()):
        return tag.end() if "/" in tag[0] or "end" in tag[0] else len(text)
    if turns > 2 and other and not (own and own.start() >= other.start()):
        return len(text)
    # A lone line that says `assistant` may be the reply's own words.
    return own.end() if own and (other or tag or turns > 2) else 0


def _last(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return max(pattern.finditer(text), key=re.Match.start, default=None)

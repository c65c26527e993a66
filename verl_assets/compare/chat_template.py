"""What a model's chat template says about its replies: how it thinks, and how it calls tools.

The template is rendered with Jinja alone, so that `launch` works without transformers.
"""

import datetime
import functools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jinja2.sandbox import ImmutableSandboxedEnvironment

_QUESTION = {"role": "user", "content": "What is the time?"}
_FUNCTION = {
    "name": "read_clock",
    "description": "Tell the time.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string", "description": "A city."}},
        "required": ["city"],
    },
}
_CALL = {
    "id": "call00001",
    "type": "function",
    "function": {"name": "read_clock", "arguments": {"city": "Reykjavik"}},
}
_THOUGHT = "Let me look at the clock."
# verl's name for each tool parser, and the marks of the calls that it reads.
_PARSERS = {
    "seed": r"<seed:tool_call>",
    "minimax": r"<minimax:tool_call>",
    "kimi": r"<\|tool_calls_section_begin\|>",
    "deepseek_v4": r"<\uff5cDSML\uff5ctool_calls>",
    "gemma4": r"<\|tool_call>call:",
    "gpt-oss": r" to=functions\.",
    "glm": r"<tool_call>[^<>{}]*<arg_key>",
    "qwen3_coder": r"<tool_call>\s*<function=",
    "hermes": r"<tool_call>\s*\{",
}


@dataclass(frozen=True)
class ChatTemplate:
    text: str
    variables: Mapping[str, Any] = field(default_factory=dict)
    """What it is rendered with besides the messages, such as `enable_thinking`."""

    @functools.cached_property
    def prompt(self) -> str:
        """A question as the model is asked it. It is empty if the template cannot be rendered."""
        return self._render([_QUESTION], add_generation_prompt=True)

    @property
    def opens_thinking(self) -> bool:
        """Whether the prompt ends in `<think>`, so that a reply has only the closing tag."""
        return self.prompt.rstrip().endswith("<think>")

    @property
    def thinks(self) -> bool:
        """Whether the model reasons at length before it replies."""
        if self.opens_thinking:
            return True
        if re.search(r"(</think>|<channel\|>)\s*$", self.prompt):  # thinking is switched off
            return False
        fields = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
        reply = {"role": "assistant", "content": "Noon.", **fields}
        return "</think>" in self.text or _THOUGHT in self._render([_QUESTION, reply])

    @property
    def writes_calls(self) -> bool:
        """Whether it has a way of writing a call to a tool."""
        return "Reykjavik" in self._with_call

    @property
    def tool_parser(self) -> str | None:
        """verl's parser for the calls that it writes, or None if verl has none."""
        found = (name for name, marks in _PARSERS.items() if re.search(marks, self._with_call))
        return next(found, None)

    @functools.cached_property
    def _with_call(self) -> str:
        tools = [{"type": "function", "function": _FUNCTION}]
        as_text = {
            **_CALL,
            "function": {"name": "read_clock", "arguments": '{"city": "Reykjavik"}'},
        }
        # Some templates take the arguments as a mapping, and others as JSON text.
        replies = [
            {"role": "assistant", "content": "", "tool_calls": [c]} for c in (_CALL, as_text)
        ]
        return "".join(self._render([_QUESTION, reply], tools=tools) for reply in replies)

    def _render(self, messages: list[Any], **given: Any) -> str:
        # transformers marks the assistant's turns with a tag of its own, which writes nothing.
        text = re.sub(r"(\{%-?\s*)generation\b", r"\1if true", self.text)
        text = re.sub(r"(\{%-?\s*)endgeneration\b", r"\1endif", text)
        usual = {"bos_token": "", "eos_token": "", "tools": None, "add_generation_prompt": False}
        try:
            template = _environment().from_string(text)
            return template.render({**usual, **self.variables, **given, "messages": messages})
        except Exception:  # a template is the model's own code, and may raise anything
            return ""


@functools.cache
def _environment() -> ImmutableSandboxedEnvironment:
    """Return Jinja with the additions that chat templates count on."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = json.dumps
    environment.globals["strftime_now"] = lambda form: datetime.date.today().strftime(form)
    return environment

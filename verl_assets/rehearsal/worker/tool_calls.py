"""The calls that the scripted model makes."""

import json
import os
import re
from typing import Any

_VALUES = {"integer": 1, "number": 1, "boolean": True, "array": ["1"], "object": {}}


def expected_tools(row: dict[str, Any], default_loop: str, loaded: list[str]) -> list[str]:
    """The tools that a row is meant to have, whether or not the settings provide them."""
    info = row.get("extra_info") or {}
    if selection := info.get("tool_selection"):
        return list(selection)
    named = list(row.get("tools_kwargs") or {}) if info.get("need_tools_kwargs", True) else []
    offered = loaded if row.get("agent_name", default_loop) == "tool_agent" else []
    return list(dict.fromkeys([*named, *offered]))


def tool_call(name: str, tool: Any, answer: str, tokenizer: Any) -> str:
    """Write a call as the model's chat template does, whichever parser the settings name.

    Its arguments are the tool's own example, or else follow from its schema's types.
    """
    arguments = getattr(tool, "example", None)
    if arguments is None:
        parameters = tool and tool.tool_schema.function.parameters
        arguments = {
            key: _value(parameters.properties[key], answer)
            for key in (parameters.required or parameters.properties if parameters else ())
        }
    function = {"name": name, "arguments": arguments}
    written = _as_template_writes(function, tokenizer)
    if " to=functions." in written:  # gpt-oss writes another header than its template does
        header = f"<|start|>assistant<|channel|>commentary to=functions.{name} <|constrain|>json"
        thought = "<|channel|>analysis<|message|>A tool will help.<|end|>"
        return f"{thought}{header}<|message|>{json.dumps(arguments)}<|call|>"
    if name in written:
        return written
    return f"<tool_call>\n{json.dumps(function, ensure_ascii=False)}\n</tool_call>"


def _as_template_writes(function: dict[str, Any], tokenizer: Any) -> str:
    """Return the assistant's turn, or nothing if the template refuses a call."""
    question = {"role": "user", "content": "Go on."}
    call = {"id": "call00001", "type": "function", "function": function}
    reply = {"role": "assistant", "content": "", "tool_calls": [call]}
    try:
        prompt = tokenizer.apply_chat_template(
            [question], add_generation_prompt=True, tokenize=False
        )
        whole = tokenizer.apply_chat_template([question, reply], tokenize=False)
    except Exception:  # a template is the model's own code, and may raise anything
        return ""
    shared = re.sub(r"<[^<>]*$", "", os.path.commonprefix([prompt, whole]))
    return str(whole[len(shared) :].partition(tokenizer.eos_token)[0])


def _value(schema: Any, answer: str) -> Any:
    kind = schema.type if isinstance(schema.type, str) else schema.type[0]
    return schema.enum[0] if schema.enum else _VALUES.get(kind, answer)

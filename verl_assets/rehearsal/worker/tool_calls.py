"""The calls that the scripted model makes."""

import json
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


def tool_call(name: str, tool: Any, answer: str) -> str:
    """In verl's default format. A tool's own example is used, or else its schema's types."""
    arguments = getattr(tool, "example", None)
    if arguments is None:
        parameters = tool and tool.tool_schema.function.parameters
        arguments = {
            key: _value(parameters.properties[key], answer)
            for key in (parameters.required or parameters.properties if parameters else ())
        }
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"\n<tool_call>\n{call}\n</tool_call>"


def _value(schema: Any, answer: str) -> Any:
    kind = schema.type if isinstance(schema.type, str) else schema.type[0]
    return schema.enum[0] if schema.enum else _VALUES.get(kind, answer)

"""This export's tools, for verl's `multi_turn.function_tool_path`.

verl finds the classes of a `tool_config_path` only on the workers' PYTHONPATH, and gives plain
function tools no `create_kwargs`. Tools that are registered from here have neither limit.
"""

import asyncio
import inspect
import os
import uuid
from collections.abc import Callable
from typing import Any

from verl.tools.base_tool import BaseTool
from verl.tools.function_tool import FUNCTION_TOOL_REGISTRY, normalize_function_tool_return
from verl.tools.schemas import OpenAIFunctionToolSchema, ToolResponse

from verl_assets.shipped.embedded import load_module


class FunctionOfRow(BaseTool):
    """Calls a function with the model's arguments, and the row's `create_kwargs` if it asks."""

    def __init__(self, function: Callable[..., Any], schema: Any) -> None:
        self.config: dict[str, Any] = {}
        self.tool_schema, self.name = schema, schema.function.name
        self._function = function
        self._rows: dict[str, Any] = {}

    async def create(self, instance_id: str | None = None, **given: Any) -> tuple[str, Any]:
        instance_id = instance_id or uuid.uuid4().hex
        self._rows[instance_id] = given.get("create_kwargs") or {}
        return instance_id, ToolResponse()

    async def execute(self, instance_id: str, parameters: dict[str, Any], **_: Any) -> Any:
        function, arguments = self._function, {**parameters}
        if "create_kwargs" in inspect.signature(function).parameters:
            arguments["create_kwargs"] = self._rows[instance_id]
        result = await asyncio.to_thread(function, **arguments)
        return normalize_function_tool_return(
            await result if inspect.isawaitable(result) else result
        )

    async def release(self, instance_id: str, **_: Any) -> None:
        del self._rows[instance_id]


def register(tools: list[dict[str, Any]]) -> None:
    before, made = dict(FUNCTION_TOOL_REGISTRY), {}
    here = os.path.dirname(os.path.abspath(__file__))
    for tool in tools:
        module = load_module(tool["sources"], tool["module"], os.path.join(here, tool["folder"]))
        found = getattr(module, tool["attribute"])
        schema = OpenAIFunctionToolSchema.model_validate(tool["schema"])
        made[schema.function.name] = (
            FunctionOfRow(found, schema)
            if tool["config"] is None
            else found(config=tool["config"], tool_schema=schema)
        )
        # `verl-assets rehearse` calls the tool with these arguments.
        made[schema.function.name].example = getattr(module, "EXAMPLES", {}).get(tool["attribute"])
    # verl's decorator may have registered functions of those files that the recipe does not name.
    FUNCTION_TOOL_REGISTRY.clear()
    FUNCTION_TOOL_REGISTRY.update({**before, **made})

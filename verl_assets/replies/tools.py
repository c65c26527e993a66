"""Running a recipe's tools while replies are sampled, as verl's tool loop does in training."""

import asyncio
import inspect
import json
import os
import urllib.error
from collections.abc import Callable
from typing import Any

from verl_assets.errors import OutageError, RecipeError
from verl_assets.shipped.embedded import load_module
from verl_assets.trainer.settings import TOOL_RESULT_CHARACTERS
from verl_assets.trainer.tools.toolbox import Tool, Toolbox

INSTEAD = "Let verl sample these replies, and name its dumps in `replies.path`."


class LocalTools:
    """It refuses, before any reply is paid for, a tool that cannot run on this machine."""

    def __init__(self, toolbox: Toolbox) -> None:
        if unset := [name for name in toolbox.variables if not os.environ.get(name)]:
            why = toolbox.variables[unset[0]]
            raise RecipeError(f"Sampling runs the recipe's tools, which need {unset[0]}. {why}")
        self._functions = {tool.name: _loaded(tool) for tool in toolbox.tools}

    def result(self, name: str, arguments: str, offered: dict[str, Any]) -> str:
        """Return what the model is told. `offered` has the `create_kwargs` of the row's tools."""
        if name not in offered:
            return f"Unknown function '{name}'. Available tools: {list(offered)}"
        try:
            function, given = self._functions[name], dict(json.loads(arguments))
            if "create_kwargs" in inspect.signature(function).parameters:
                given["create_kwargs"] = offered[name]
            result = function(**given)
            result = asyncio.run(result) if inspect.iscoroutine(result) else result
        except (ConnectionError, TimeoutError, urllib.error.URLError) as error:
            raise OutageError(f"The service of the tool {name} failed: {error}") from None
        except Exception as error:  # in training too, the model is shown the error and goes on
            return f"Error executing tool '{name}': {error}"
        result = result[0] if isinstance(result, tuple) else result  # the rest is a tool's reward
        text = (
            json.dumps(result, ensure_ascii=False, default=str)
            if isinstance(result, dict)
            else str(result)
        )
        half = TOOL_RESULT_CHARACTERS // 2
        return text if len(text) <= 2 * half else f"{text[:half]}...(truncated)...{text[-half:]}"


def _loaded(tool: Tool) -> Callable[..., Any]:
    if tool.config is not None:
        raise RecipeError(f"Sampling cannot run {tool.name}, a class of verl's. {INSTEAD}")
    try:
        module = load_module(tool.sources, tool.module, tool.code.folder if tool.code else "")
        function: Callable[..., Any] = getattr(module, tool.attribute)
    except Exception as error:  # the user's module may raise anything
        raise RecipeError(
            f"Sampling runs the recipe's tools, and {tool.name} does not load here: {error!r}. "
            f"{INSTEAD}"
        ) from None
    return function

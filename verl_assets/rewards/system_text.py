"""Adding what a scorer needs the model to see, such as a row's functions, to its system message."""

from typing import Any

import pyarrow as pa


def with_system_text(prompts: pa.Array, texts: pa.Array) -> pa.Array:
    """Many chat templates allow one system message only, so an existing one is extended."""
    rows = map(_extended, prompts.to_pylist(), texts.to_pylist())
    return pa.array(list(rows), prompts.type)


def _extended(messages: list[dict[str, Any]] | None, text: str | None) -> Any:
    if not (messages and text):
        return messages
    if messages[0]["role"] != "system":
        return [{"role": "system", "content": text}, *messages]
    return [{**messages[0], "content": f"{messages[0]['content']}\n\n{text}"}, *messages[1:]]

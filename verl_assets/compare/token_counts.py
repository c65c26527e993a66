"""Prompt length in tokens, counted as verl counts it: after the chat template."""

import functools
import os
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import pyarrow as pa
import yaml

from verl_assets.errors import RecipeError, RowError, missing_extra
from verl_assets.records.batch import Problems
from verl_assets.records.values import from_json

IMAGES_NOTE = "Image tokens cannot be counted without the model's processor: only text was."
_LOADING = threading.Lock()
_STEP = 1024


@dataclass(frozen=True)
class LengthLimit:
    tokenizer: str
    limit: int
    tools: str = ""
    """The tools' schemas, as JSON."""

    def problems(self, prompts: pa.Array) -> Problems:
        tokenizer, problems = load_tokenizer(self.tokenizer), Problems()
        tools = from_json(self.tools or "null")

        def render(prompt: Any) -> str:
            messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            try:
                return str(
                    tokenizer.apply_chat_template(
                        messages, tools=tools, add_generation_prompt=True, tokenize=False
                    )
                )
            except (jinja2.TemplateError, TypeError, ValueError, IndexError) as error:
                raise RowError("chat_template_error", f"the chat template says: {error}") from error

        texts = [text or "" for text in problems.each(render, prompts.to_pylist())]
        # No token is shorter than a byte, save the few that a tokenizer puts before a word.
        long = [at for at, text in enumerate(texts) if 2 * len(text.encode()) > self.limit]
        for start in range(0, len(long), _STEP):
            places = long[start : start + _STEP]
            encoded = tokenizer.backend_tokenizer.encode_batch_fast(
                [texts[at] for at in places], add_special_tokens=False
            )
            for at, size in zip(places, map(len, encoded), strict=True):
                if size > self.limit:
                    detail = f"it has {size:,} tokens, and the limit is {self.limit:,}"
                    problems[at] = RowError("prompt_too_long", detail)
        return problems


def load_tokenizer(name: str) -> Any:
    with _LOADING:
        return _tokenizer(name)


@functools.cache
def _tokenizer(name: str) -> Any:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # it warns that torch is missing
    try:
        from transformers import AutoTokenizer
    except ModuleNotFoundError as error:
        raise missing_extra("tokens", "Counting tokens") from error
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise RecipeError(f"Cannot load the tokenizer {name}: {error}") from error
    if not tokenizer.chat_template or not tokenizer.is_fast:
        raise RecipeError(f"The tokenizer {name} needs a chat template and a tokenizer.json.")
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    return tokenizer


def tool_schemas(path: str | None) -> list[dict[str, Any]]:
    """The schemas in one of verl's tool configuration files."""
    if path is None:
        return []
    try:
        tools = yaml.safe_load(Path(path).read_bytes())["tools"]
        return [tool["tool_schema"] for tool in tools]
    except (OSError, yaml.YAMLError, KeyError, TypeError) as error:
        raise RecipeError(
            f"curate.tool_schemas: {path} needs `tools`, each with a `tool_schema`: {error!r}"
        ) from error

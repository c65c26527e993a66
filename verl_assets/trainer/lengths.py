"""How many tokens a row takes: bounded from its bytes, or counted with a model's tokenizer."""

import functools
import io
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.compare.token_counts import load_tokenizer
from verl_assets.formats.dialogue import DIALOGUE, restored
from verl_assets.records.lists import items, lengths, total
from verl_assets.records.table import single
from verl_assets.schema.types import conversation_column

# What a chat template may add: a default system prompt, a preamble for tools, each message's tags.
_TEMPLATE_TOKENS, _TOOLS_TOKENS, _MESSAGE_TOKENS = 256, 256, 16
_UNCOUNTED_MEDIA = {"videos": 16384, "audios": 4096}
_STEP = 256


@dataclass(frozen=True)
class Vision:
    """How a model cuts an image into tokens. The defaults are generous for any that verl knows."""

    patch_size: int | None = None
    side: int = 28
    fewest: int = 1280
    most: int = 16384

    def tokens(self, content: bytes | None) -> int:
        from PIL import Image

        try:
            with Image.open(io.BytesIO(content or b"")) as image:  # reads only the header
                width, height = image.size
        except (OSError, ValueError, Image.DecompressionBombError):
            return self.most
        # It is resized twice, by verl and by the processor, and either may round a side up.
        across, down = math.ceil(width / self.side), math.ceil(height / self.side)
        scale = math.sqrt(max(1.0, self.fewest / (across * down)))
        return min(math.ceil(across * scale) * math.ceil(down * scale), self.most) + 2


@functools.cache
def vision_of(model: str) -> Vision:
    """Read from the model's configuration, since its processor cannot be loaded without torch."""
    if not model:
        return Vision()
    load_tokenizer(model)  # says what is wrong, if transformers or the model is missing
    from transformers.utils import cached_file

    for name in ("preprocessor_config.json", "processor_config.json"):
        if file := cached_file(model, name, _raise_exceptions_for_missing_entries=False):
            config = json.loads(Path(file).read_bytes())
            config = config.get("image_processor", config)
            if {"patch_size", "merge_size"} <= config.keys():
                side, size = config["patch_size"] * config["merge_size"], config.get("size") or {}
                least = config.get("min_pixels") or size.get("shortest_edge", 0)
                most = config.get("max_pixels") or size.get("longest_edge", 16384 * side**2)
                return Vision(config["patch_size"], side, max(4, least // side**2), most // side**2)
    return Vision()


def text_bounds(table: pa.Table, tools: str = "") -> np.ndarray:
    """Return the most tokens that each row's text can take, since none is shorter than a byte.

    `tools` is the JSON of the schemas that every row gets.
    """
    name = conversation_column(table.column_names)
    sizes = np.full(len(table), _TEMPLATE_TOKENS + _tools_bound(len(tools.encode())))
    if pa.types.is_list(table[name].type):
        contents = pc.binary_length(items(table[name], "content"))
        sizes += total(table[name], contents) + _MESSAGE_TOKENS * lengths(table[name])
    for field in table.schema:
        if field.type == pa.string() and field.name in (name, "chosen", "tools", DIALOGUE):
            size = pc.binary_length(single(table[field.name])).fill_null(0).to_numpy()
            sizes += _tools_bound(size) if field.name == "tools" else size
    return sizes


def _tools_bound(size: Any) -> Any:
    """Some templates indent the schemas."""
    return (size > 0) * _TOOLS_TOKENS + 2 * size


def media_tokens(table: pa.Table, vision: Vision) -> np.ndarray:
    tokens = np.zeros(len(table), np.int64)
    if "images" in table.column_names:
        each = [vision.tokens(image.as_py()) for image in items(table["images"], "bytes")]
        tokens += total(table["images"], pa.array(each, pa.int64()))
    for name, allowance in _UNCOUNTED_MEDIA.items():
        if name in table.column_names:
            tokens += allowance * lengths(table[name])
    return tokens


@dataclass(frozen=True)
class Ruler:
    """Finds the most tokens that any row of a table takes."""

    model: str = ""
    """Without one, a bound stands for the count."""
    tools: str = ""

    def longest(self, table: pa.Table) -> int:
        if not len(table):
            return 0
        vision = vision_of(self.model) if "images" in table.column_names else Vision()
        media = media_tokens(table, vision)
        bounds = text_bounds(table, self.tools) + media
        conversations = table[conversation_column(table.column_names)]
        if not (self.model and pa.types.is_list(conversations.type)):
            return int(bounds.max())
        read = [n for n in ("messages", "prompt", "tools", DIALOGUE) if n in table.column_names]
        order, longest = np.argsort(-bounds), 0
        for start in range(0, len(order), _STEP):
            rows = order[start : start + _STEP]
            if bounds[rows[0]] <= longest:
                break
            counts = self._count(table.select(read).take(rows).to_pylist())
            # Where the template refuses a row, the bound stands. `rehearse` shows verl's error.
            tokens = np.where(counts < 0, bounds[rows], counts + media[rows])
            longest = max(longest, int(tokens.max()))
        return longest

    def _count(self, rows: list[dict[str, Any]]) -> np.ndarray:
        tokenizer = load_tokenizer(self.model)
        texts = [self._rendered(tokenizer, row) for row in rows]
        encoded = tokenizer.backend_tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return np.array([len(tokens) or -1 for tokens in encoded])

    def _rendered(self, tokenizer: Any, row: dict[str, Any]) -> str:
        tools = json.loads(row.get("tools") or self.tools or "null")
        messages = restored(row, conversation_column(list(row)))
        try:
            return str(
                tokenizer.apply_chat_template(
                    messages, tools=tools, add_generation_prompt=True, tokenize=False
                )
            )
        except Exception:  # a template is the model's own code, and may raise anything
            return ""

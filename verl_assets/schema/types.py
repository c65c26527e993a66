"""The declared types of an export. Text is `string` and lists are `list`, so that files combine."""

import json
from collections.abc import Collection
from typing import Any

import pyarrow as pa

MESSAGE = pa.struct([("role", pa.string()), ("content", pa.string())])
MESSAGES = pa.list_(MESSAGE)
IMAGES = pa.list_(pa.struct([("bytes", pa.binary()), ("path", pa.string())]))
TARGETS = pa.struct([("target", pa.list_(pa.string()))])
MEDIA_TAGS = {"images": "<image>", "videos": "<video>", "audios": "<audio>"}
"""The columns that verl reads media from, and what stands for each item in the text."""

ROLES = ("system", "user", "assistant", "tool")

_OURS = b"verl_assets"
# The one spelling of an image feature that datasets 3 and 5 both open.
_IMAGE_FEATURE = json.dumps({"info": {"features": {"images": [{"_type": "Image"}]}}})


def file_metadata(columns: list[str], scoring: dict[str, Any]) -> dict[bytes, str]:
    """`scoring` tells `check` which scorer applies, where `data_source` does not."""
    images = {b"huggingface": _IMAGE_FEATURE} if "images" in columns else {}
    return {_OURS: json.dumps(scoring), **images}


def scoring_of(schema: pa.Schema) -> dict[str, Any] | None:
    """What `file_metadata` stored, or None for a file from elsewhere."""
    try:
        scoring = json.loads((schema.metadata or {}).get(_OURS, "null"))
    except ValueError:
        return None
    return scoring if isinstance(scoring, dict) else None


def conversation_column(names: Collection[str]) -> str:
    """The one that verl reads. An RL row's `messages` is only a column of the user's."""
    is_rl = "prompt" in names and any(name.partition(".")[0] == "reward_model" for name in names)
    return "messages" if "messages" in names and not is_rl else "prompt"

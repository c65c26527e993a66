"""A row as labelled pieces of text, for the report, `show` and `preview`."""

from typing import Any, NamedTuple

import msgspec

from verl_assets.formats.dialogue import DIALOGUE, as_text, without_padding
from verl_assets.records.values import from_json, parsed, shorten, to_text
from verl_assets.schema.types import conversation_column

_USES = {"trained": "trained on", "masked": "masked: not trained on"}
_SETTINGS = {"tools_kwargs": "tool settings", "interaction_kwargs": "interaction settings"}


class Piece(NamedTuple):
    label: str
    text: str
    use: str = ""
    """`trained` or `masked` for an assistant's turn; `chosen` or `rejected` in a pair."""

    @property
    def title(self) -> str:
        return f"{self.label} ({_USES.get(self.use, self.use)})" if self.use else self.label


def pieces_of(row: dict[str, Any], tool_schemas: str = "") -> list[Piece]:
    """Return an exported row of any kind as the trainer will see it."""
    whole = from_json(row[DIALOGUE]) if row.get(DIALOGUE) else None
    if "chosen" in row and "reward_model" not in row:
        return _pair(whole or {side: row.get(side) for side in ("prompt", "chosen", "rejected")})
    pieces, column = _tools(row.get("tools") or tool_schemas), conversation_column(row)
    for message in whole or row.get(column) or ():
        is_taught = column == "messages" and message["role"] == "assistant"
        use = "masked" if message.get("weight") == 0 else "trained"
        pieces.append(Piece(message["role"], as_text(message), use if is_taught else ""))
    if row.get("reward_model"):
        pieces.append(Piece("ground truth", readable(row["reward_model"]["ground_truth"])))
    for key, label in _SETTINGS.items():
        if settings := without_padding((row.get("extra_info") or {}).get(key)):
            pieces.append(Piece(label, readable(settings)))
    return pieces


def fields_of(record: Any) -> list[Piece]:
    """Return a source's record, field by field."""
    if not isinstance(record, dict):
        return [] if record is None else [Piece("record", readable(record))]
    return [Piece(name, readable(value)) for name, value in record.items()]


def readable(value: Any) -> str:
    """Return text as it is, and a list or mapping as indented JSON without any file's bytes."""
    value = shorten(value, chars=1 << 30, items=1 << 30, depth=50)
    text = to_text(value)
    is_long = isinstance(value, dict | list) and len(text) > 80
    return msgspec.json.format(text, indent=2) if is_long else text


def _tools(schemas: Any) -> list[Piece]:
    return [Piece("tools", readable(parsed(schemas)))] if schemas else []


def _pair(pair: dict[str, Any]) -> list[Piece]:
    pieces = _tools(pair.get("tools"))
    for side, role in (("prompt", "user"), ("chosen", "assistant"), ("rejected", "assistant")):
        messages = pair[side] or []
        if isinstance(messages, str):
            messages = [{"role": role, "content": messages}]
        pieces += [Piece(m["role"], as_text(m), side * (side != "prompt")) for m in messages]
    return pieces

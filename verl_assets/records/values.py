"""JSON values whose numbers keep their spelling, and the text form of any value."""

import datetime
import json
import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from verl_assets.errors import RowError

MAX_RECORD_BYTES = 1 << 30
MAX_DEPTH = 200

FieldPath = tuple[str | int, ...]


class Number(float):
    """A number that prints as it was written: `1.50` stays `1.50`."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type["Number"], tuple[str]]:
        return Number, (self.text,)


def _integer(text: str) -> int | Number:
    # int() drops the sign of -0, and refuses more than 4,300 digits.
    return Number(text) if text == "-0" or len(text) > 4000 else int(text)


def _encode_other(value: Any) -> Any:
    if isinstance(value, Number):
        return msgspec.Raw(value.text)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' nulls; NaT is also a datetime
        return None
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return datetime.timedelta(value.days, value.seconds, value.microseconds)
    if hasattr(value, "dtype") and hasattr(value, "tolist"):
        return _from_numpy(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def _from_numpy(value: Any) -> Any:
    """`tolist` alone gives nanoseconds for a time, and 1.100000023841858 for a float32's 1.1."""
    kind = str(value.dtype)
    if kind in ("datetime64[ns]", "timedelta64[ns]"):
        value = value.astype(kind.replace("[ns]", "[us]"))
    elif kind in ("float16", "float32"):
        value = value.astype(str).astype(float)
    return value.tolist()


_FAST = msgspec.json.Decoder(float_hook=Number)
_MINUS_ZERO = re.compile(r"-0(?<![^\s:,\[]-0)(?![^\s,}\]])")
_ENCODER = msgspec.json.Encoder(enc_hook=_encode_other, decimal_format="number")
# Slower, but it also reads NaN and Infinity as Python writes them, and tabs inside strings.
LENIENT = json.JSONDecoder(
    parse_float=Number, parse_int=_integer, parse_constant=Number, strict=False
)


def from_json(text: str) -> Any:
    """Raises ValueError or RecursionError."""
    if not has_minus_zero(text):
        try:
            return _FAST.decode(text)
        except msgspec.DecodeError:
            pass
    return LENIENT.decode(text)


def from_json_lines(lines: list[str]) -> list[Any] | None:
    """The values of the lines all at once, or None if one of them needs `from_json`."""
    with suppress(ValueError, RecursionError):
        return None if has_minus_zero("\n".join(lines)) else list(map(_FAST.decode, lines))
    return None


def has_minus_zero(text: str) -> bool:
    """Whether JSON text may hold `-0`, which quick parsers read as 0."""
    return bool(_MINUS_ZERO.search(text))


def parsed(value: Any) -> Any:
    """A list or mapping from a cell that holds one as JSON text; any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return from_json(value)
    return value


def to_json(value: Any) -> str:
    """Compact JSON. Bytes become base64."""
    return _ENCODER.encode(value).decode()


def is_null(value: Any) -> bool:
    """NaN is how pandas writes a missing value."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def to_text(value: Any) -> str:
    """Text as it is, dates in ISO form, and anything else as JSON spells it."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return str(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode()
    return to_json(value)


def child(value: Any, key: Any) -> Any:
    """One step into a nested value; None where there is nothing."""
    if isinstance(value, dict):
        return value.get(key, value.get(str(key)) if isinstance(key, int) else None)
    if isinstance(value, list | tuple | str) and isinstance(key, int):
        return value[key] if -len(value) <= key < len(value) else None
    return None


def too_deep() -> RowError:
    return RowError("too_deep", f"the record nests more than {MAX_DEPTH} levels deep")


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list | tuple)]
        if not containers:
            return
        level = [x for c in containers for x in (c.values() if isinstance(c, dict) else c)]
    raise too_deep()


def shorten(value: Any, chars: int = 300, items: int = 20, depth: int = 6) -> Any:
    """A copy that is small enough to show, and is valid JSON."""
    if isinstance(value, str):
        cut = f"… ({len(value):,} characters)" if len(value) > chars else ""
        return value[:chars].encode(errors="backslashreplace").decode() + cut
    if isinstance(value, bytes):
        return f"({len(value):,} bytes)"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, dict | list | tuple) and depth == 0:
        return "…"
    if isinstance(value, dict):
        pairs = list(value.items())[: items * 5]
        return {shorten(str(k)): shorten(v, chars, items, depth - 1) for k, v in pairs}
    if isinstance(value, list | tuple):
        more = [f"… ({len(value):,} items)"] if len(value) > items else []
        return [shorten(item, chars, items, depth - 1) for item in value[:items]] + more
    return value


def as_json_value(value: Any) -> Any:
    """The whole value as valid JSON can hold it. Bytes are given by their size."""
    return shorten(value, MAX_RECORD_BYTES, MAX_RECORD_BYTES, MAX_DEPTH + 1)

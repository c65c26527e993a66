"""JSON Lines through Arrow's parser, which leaves the interpreter free for the other stages.

Arrow infers nothing here. It is given the types of the first record, and only text, whole numbers
and booleans, whose spelling it cannot change. Any other block is left to Python.
"""

import numpy as np
import pyarrow as pa
import pyarrow.json as pj

from verl_assets.records.table import BATCH_BYTES, JSON_TEXT, PLAIN_TEXT
from verl_assets.records.values import from_json, has_minus_zero

_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}


def regular_records(block: str) -> pa.Table | None:
    """As `Records` holds them, if every line is a record with the first one's fields and types."""
    if len(block) > 2 * BATCH_BYTES:
        return None
    try:
        first = from_json(block[: block.find("\n") + 1] or block)
        schema = pa.schema((name, _TYPES[type(value)]) for name, value in first.items())
        data = block.encode()
        table = pj.read_json(
            pa.BufferReader(data),
            pj.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pj.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (ValueError, RecursionError, AttributeError, KeyError, pa.ArrowException):
        return None
    has_gaps = not schema or any(column.null_count for column in table.columns)
    if has_gaps or len(table) != _object_lines(data):
        return None
    if pa.int64() in schema.types and has_minus_zero(block):
        return None
    return table.cast(pa.schema(map(_as_text, schema)))


def _object_lines(data: bytes) -> int | None:
    """How many lines there are, if each begins and ends as an object does."""
    content = np.frombuffer(data, np.uint8)[: len(data) - data.endswith(b"\n")]
    breaks = np.flatnonzero(content == ord("\n"))
    are_whole = (content[breaks - 1] == ord("}")).all() and content[-1] == ord("}")
    return len(breaks) + 1 if are_whole and (content[breaks + 1] == ord("{")).all() else None


def _as_text(field: pa.Field) -> pa.Field:
    metadata = PLAIN_TEXT if field.type == pa.string() else JSON_TEXT
    return pa.field(field.name, pa.string(), metadata=metadata)

"""Batches as one table for a person to look at, with no value changed by a guess at its type."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from verl_assets.records.batch import Batch
from verl_assets.records.table import JSON_TEXT, Records
from verl_assets.records.values import to_json, to_text

if TYPE_CHECKING:
    import pandas as pd

SOURCE_ROW = "source_row"
_REJECTED_COLUMNS = ["split", "row", "stage", "reason", "detail", "file", "line", "record"]


def as_table(batches: Sequence[Batch]) -> pa.Table:
    """The row numbers, the source's fields, and the stages' columns, which win a shared name."""
    batches = [batch for batch in batches if len(batch)]
    records = [batch.records for batch in batches]
    names = dict.fromkeys(name for part in records for name in part.names)
    columns = {SOURCE_ROW: pa.chunked_array([batch.rows for batch in batches], pa.int64())}
    columns |= {name: _field(name, records) for name in names if name != SOURCE_ROW}
    if batches and batches[0].columns:
        added = [pa.table(batch.columns) for batch in batches]
        table = pa.concat_tables(added, promote_options="default")
        columns |= dict(zip(table.column_names, table.columns, strict=True))
    return pa.table(columns)


def _field(name: str, records: Sequence[Records]) -> pa.ChunkedArray:
    tables = [part.table for part in records]
    if all(name in t.column_names and t.field(name).metadata != JSON_TEXT for t in tables):
        chunks = [chunk for table in tables for chunk in table[name].chunks]
        if len({chunk.type for chunk in chunks}) == 1:
            return pa.chunked_array(chunks)
    return pa.chunked_array([_exact([value for part in records for value in part.values((name,))])])


def _exact(values: list[Any]) -> pa.Array:
    """Arrow's own type if every value comes back as it was; else text."""
    try:
        column = pa.array(values)
        if to_json(column.to_pylist()) == to_json(values):
            return column
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([None if value is None else to_text(value) for value in values], pa.string())


def as_pandas(table: pa.Table) -> "pd.DataFrame":
    """Whole numbers beside a null stay whole."""
    return table.to_pandas(integer_object_nulls=True)


def rejected_frame(lines: Iterable[bytes]) -> "pd.DataFrame":
    import pandas as pd

    entries = list(map(json.loads, lines))
    return pd.DataFrame(entries) if entries else pd.DataFrame(columns=_REJECTED_COLUMNS)

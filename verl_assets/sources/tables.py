"""A source that is already in memory: a DataFrame, an Arrow table, or a `datasets` Dataset."""

import io
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from verl_assets.digests import digest
from verl_assets.errors import RecipeError
from verl_assets.recipe.fields import NAME, NAME_RULE
from verl_assets.recipe.source import Source
from verl_assets.records.table import BATCH_ROWS
from verl_assets.records.values import is_null, to_json
from verl_assets.sources import layout
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.snapshot import Snapshot, SourceFile

IN_MEMORY = "(a table in memory)"


@dataclass(frozen=True)
class Tables:
    source: Source
    files: dict[str, SourceFile]

    def state(self) -> str:
        return digest({split: file.sha256 for split, file in self.files.items()}, os.getcwd())

    def snapshot(self) -> Snapshot:
        chosen = layout.chosen({split: [split] for split in self.files}, self.source, True)
        splits = {name: [self.files[split]] for name, split in chosen.items()}
        return Snapshot(splits, {"table": True}, image_root=os.getcwd())


def stored_tables(value: Any, downloads: Downloads) -> dict[str, SourceFile]:
    """Each split as an Arrow file, so that it can be pinned and read like any other."""
    splits = value if isinstance(value, Mapping) else {"train": value}
    if not splits:
        raise RecipeError("The source is a mapping with no split in it.")
    if odd := [name for name in map(str, splits) if not NAME.fullmatch(name)]:
        raise RecipeError(f"The source has a split '{odd[0]}', and a split's name {NAME_RULE}.")
    return {str(s): downloads.keep(f"{s}.arrow", _stream(table)) for s, table in splits.items()}


def _stream(value: Any) -> Iterator[bytes]:
    schema, tables = _as_arrow(value)
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, schema) as writer:
        for table in tables:
            writer.write_table(table)
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()


def _is(value: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _as_arrow(value: Any) -> tuple[pa.Schema, Iterator[pa.Table]]:
    if _is(value, "datasets", "Dataset"):  # its own table ignores `select`, `filter` and `shuffle`
        rows = value.with_format("arrow")
        return rows[:0].schema, rows.iter(1000)
    if _is(value, "pandas", "DataFrame"):
        table = _from_pandas(value)
    elif hasattr(value, "__arrow_c_stream__") and hasattr(value, "schema"):
        table = pa.table(value)
    else:
        raise RecipeError(
            f"A source cannot be of the type {type(value).__name__}. Give a path, a DataFrame, an "
            "Arrow table, a `datasets` Dataset, or a mapping from splits to such tables."
        )
    return table.schema, (table.slice(at, BATCH_ROWS) for at in range(0, len(table), BATCH_ROWS))


def _from_pandas(frame: Any) -> pa.Table:
    """Arrow would guess one type for a column of Python objects, so these are kept as JSON."""
    import pandas as pd

    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame, columns = frame.reset_index(named) if named else frame, []
    for name, series in frame.items():
        try:
            if series.dtype != object:
                columns.append(pa.array(series, from_pandas=True))
                continue
            values = [None if v is pd.NA or v is pd.NaT or is_null(v) else v for v in series]
            if (kinds := set(map(type, values)) - {type(None)}) in ({str}, {bytes}):
                columns.append(pa.array(values, pa.string() if str in kinds else pa.binary()))
                continue
            texts = [None if value is None else to_json(value) for value in values]
            columns.append(pa.array(texts, pa.string()).cast(pa.json_()))
        except (pa.ArrowException, TypeError, ValueError, RecursionError) as error:
            raise RecipeError(f"The column '{name}' cannot be read: {error}.") from error
    return pa.Table.from_arrays(columns, [str(name) for name in frame.columns])

"""Parquet and Arrow files, whose own types are kept."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from verl_assets.errors import DataError, RowError
from verl_assets.records.arrow_files import by_size, is_json, parquet_tables, plain_type
from verl_assets.records.table import JSON_TEXT, Records
from verl_assets.records.values import MAX_RECORD_BYTES, from_json, to_json
from verl_assets.sources.readers.base import Broken, Chunk, Reading

SUFFIXES = (".parquet", ".arrow", ".feather", ".ipc")
SEEKS = True


def read(reading: Reading) -> Iterator[Chunk]:
    is_parquet = reading.suffix == ".parquet"
    path, groups = reading.path, reading.row_groups
    if is_parquet and groups is None and _widest_mean(pq.read_metadata(path)) > MAX_RECORD_BYTES:
        raise reading.too_large()
    for table in parquet_tables(path, groups=groups) if is_parquet else by_size(_arrow(path)):
        if table.nbytes > MAX_RECORD_BYTES:
            raise reading.too_large()
        if len(set(table.column_names)) < table.num_columns:
            raise DataError(f"{reading.name} has two columns of one name. Rename one.")
        yield chunk_of(table)


def _widest_mean(metadata: pq.FileMetaData) -> float:
    """Some record has at least this many bytes, which is known before any is read."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return max((g.total_byte_size / g.num_rows for g in groups if g.num_rows), default=0)


def chunk_of(table: pa.Table) -> Chunk:
    """An Arrow table's rows as records, with those that cannot be decoded set apart."""
    faults: dict[int, RowError] = {}
    plain = [_plain(*pair, faults) for pair in zip(table.schema, table.columns, strict=True)]
    schema = pa.schema(field for field, _ in plain)
    records = Records(pa.table([column for _, column in plain], schema=schema), len(table))
    if not faults:
        return Chunk(records)
    broken = {row: Broken(faults[row], _shown(table, row)) for row in sorted(faults)}
    return Chunk(records.filter(pa.array([i not in faults for i in range(len(table))])), broken)


def _arrow(path: Path) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(path)) as file:
        random_access = file.read(6) == b"ARROW1"
        file.seek(0)
        if random_access:
            reader = pa.ipc.open_file(file)
            yield from map(reader.get_batch, range(reader.num_record_batches))
        else:
            yield from pa.ipc.open_stream(file)


def _plain(
    field: pa.Field, column: pa.ChunkedArray, faults: dict[int, RowError]
) -> tuple[pa.Field, pa.ChunkedArray]:
    if field.type == pa.float32():  # widened directly, 1.1 would read 1.100000023841858
        column = column.cast(pa.string()).cast(pa.float64())
    column = column.cast(plain_type(column.type))
    _find_invalid_text(field.name, column, faults)
    if not _holds_json(field.type):
        return pa.field(field.name, column.type), column
    texts: list[str | None] = [None] * len(column)
    for row, cell in enumerate(column):
        try:
            if row not in faults and cell.is_valid:
                texts[row] = to_json(_json_decoded(cell.as_py(), field.type))
        except (ValueError, RecursionError) as error:
            faults[row] = RowError("unreadable", f"'{field.name}' is not valid JSON: {error}")
    json_field = pa.field(field.name, pa.string(), metadata=JSON_TEXT)
    return json_field, pa.chunked_array([texts], pa.string())


def invalid_rows(table: pa.Table) -> list[int]:
    """Those with text that is not UTF-8."""
    faults: dict[int, RowError] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        _find_invalid_text(name, column, faults)
    return sorted(faults)


def _find_invalid_text(name: str, column: pa.ChunkedArray, faults: dict[int, RowError]) -> None:
    """Parquet's reader does not check UTF-8. Rows are looked at only if the column fails."""
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        for row, cell in enumerate(column):
            try:
                cell.as_py()
            except UnicodeDecodeError as error:
                detail = f"'{name}' is not valid UTF-8: {error.reason} at byte {error.start}"
                faults.setdefault(row, RowError("invalid_text", detail))


def _shown(table: pa.Table, row: int) -> dict[str, Any]:
    record = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            record[name] = column[row].as_py()
        except UnicodeDecodeError as error:
            record[name] = error.object.decode(errors="backslashreplace")
    return record


def _holds_json(kind: pa.DataType) -> bool:
    return is_json(kind) or any(_holds_json(kind.field(i).type) for i in range(kind.num_fields))


def _json_decoded(value: Any, kind: pa.DataType) -> Any:
    """The value of a type such as `List(Json())`, with the JSON text in it parsed."""
    if value is None or not kind.num_fields:
        return from_json(value) if value is not None and is_json(kind) else value
    if pa.types.is_struct(kind):
        return {field.name: _json_decoded(value[field.name], field.type) for field in kind}
    if pa.types.is_map(kind):
        return {key: _json_decoded(item, kind.item_type) for key, item in value}
    return [_json_decoded(item, kind.value_type) for item in value]

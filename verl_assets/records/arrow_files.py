"""Reading parquet and Arrow data in pieces of bounded size, and in plain types."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from verl_assets.records.large_pages import group_batches
from verl_assets.records.table import BATCH_BYTES, BATCH_ROWS

_PROBE_ROWS = 4


def parquet_tables(
    path: Path, columns: list[str] | None = None, groups: range | None = None
) -> Iterator[pa.Table]:
    """A parquet file in pieces of about BATCH_BYTES, whatever its row groups."""
    return by_size(_parquet(path, columns, groups))


def _parquet(
    path: Path, columns: list[str] | None, groups: range | None
) -> Iterator[pa.RecordBatch]:
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        for group in groups or range(file.num_row_groups):
            stated = file.metadata.row_group(group)
            if not stated.num_rows:
                continue
            width = stated.total_byte_size / stated.num_rows
            # A dictionary makes the stated size far too small for long values that repeat.
            if width < 64 and stated.num_rows > _PROBE_ROWS:
                probe = next(file.iter_batches(_PROBE_ROWS, [group], columns))
                width = max(width, probe.nbytes / probe.num_rows)
            rows = min(max(int(BATCH_BYTES / (width + 16)), 1), BATCH_ROWS)
            if columns is None:
                yield from group_batches(path, file, group, rows, use_threads=groups is None)
            else:
                yield from file.iter_batches(rows, [group], columns, use_threads=groups is None)


def by_size(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    pending: list[pa.RecordBatch] = []
    size = rows = 0
    for piece in (piece for batch in batches for piece in _halved(batch)):
        if pending and (size + piece.nbytes > BATCH_BYTES or rows + len(piece) > BATCH_ROWS):
            yield pa.Table.from_batches(pending).combine_chunks()
            pending, size, rows = [], 0, 0
        pending.append(piece)
        size, rows = size + piece.nbytes, rows + len(piece)
    if pending:
        yield pa.Table.from_batches(pending).combine_chunks()


def _halved(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    if len(batch) > BATCH_ROWS or (len(batch) > 1 and batch.nbytes > 2 * BATCH_BYTES):
        yield from _halved(batch.slice(0, len(batch) // 2))
        yield from _halved(batch.slice(len(batch) // 2))
    elif len(batch):
        yield batch


def is_json(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", "") == "arrow.json"


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The same values without the large, view and dictionary forms."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if is_json(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return pa.string()
    if pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind):
        return pa.binary()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, plain_type(field.type)) for field in kind])
    return kind

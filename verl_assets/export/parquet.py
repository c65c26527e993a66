"""Writing one parquet file from columns that were encoded apart.

Compressing is the largest cost of a build, and Arrow's writer does it on one core. So each column
of each batch is written by Arrow as a small file of its own, wherever it was computed, and cached
under a hash of its values. These are then joined: their pages are appended as they are, and the
offsets in their footers are moved to match.
"""

import hashlib
import io
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from verl_assets.manifest.model import File
from verl_assets.records import thrift_structs
from verl_assets.records.table import single
from verl_assets.storage.local import release_behind

_MAGIC = b"PAR1"
# Field numbers from parquet.thrift.
_NUM_ROWS, _ROW_GROUPS = 3, 4  # FileMetaData
_COLUMNS, _PLAIN_BYTES, _GROUP_OFFSET, _STORED_BYTES, _ORDINAL = 1, 2, 5, 6, 7  # RowGroup
_CHUNK_OFFSET, _COLUMN_METADATA = 2, 3  # ColumnChunk
_PAGE_OFFSETS = (9, 10, 11)  # ColumnMetaData: data, index and dictionary pages

# Dictionaries and statistics are wasted on long text.
_REPETITIVE = [
    "data_source",
    "ability",
    "agent_name",
    "reward_model.style",
    "extra_info.split",
    "prompt.list.element.role",
    "messages.list.element.role",
]


@dataclass(frozen=True)
class EncodedColumn:
    pages: pa.Buffer
    row_group: thrift_structs.Struct
    """Of a file that holds this column alone."""


def columns_of(table: pa.Table) -> Iterator[pa.Table]:
    """Each column alone. A struct's fields count as columns, since they change apart."""
    for name, chunked in zip(table.column_names, table.columns, strict=True):
        column = single(chunked)
        if not pa.types.is_struct(column.type) or column.null_count:
            yield pa.table([column], schema=pa.schema([table.field(name)]))
            continue
        for field, values in zip(column.type, column.flatten(), strict=True):
            yield pa.table({name: pa.StructArray.from_arrays([values], fields=[field])})


class _Hasher:
    """A file that keeps only the hash of what is written to it."""

    closed = False

    def __init__(self) -> None:
        self.state = xxhash.xxh3_128()

    def write(self, data: Any) -> int:
        self.state.update(data)
        return len(data)


def content_hash(table: pa.Table) -> str:
    """Of the names, types and values."""
    with pa.ipc.new_stream(pa.PythonFile(hasher := _Hasher(), "w"), table.schema) as stream:
        stream.write_table(table)
    return hasher.state.hexdigest()


def encode(column: pa.Table) -> EncodedColumn:
    pages, metadata = _written(column)
    [row_group] = metadata[_ROW_GROUPS][1][1]
    return EncodedColumn(pages, row_group)


def _written(table: pa.Table) -> tuple[pa.Buffer, thrift_structs.Struct]:
    """A batch is small, so no row group nears the 2 GiB that a reader can take in one field."""
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        row_group_size=max(len(table), 1),
        compression="zstd",  # 30% less than Snappy to write, hash and copy
        compression_level=1,
        use_dictionary=_REPETITIVE,
        write_statistics=False,
        write_page_index=False,
    )
    file = sink.getvalue()
    start = len(file) - 8 - int.from_bytes(file[-8:-4].to_pybytes(), "little")
    metadata = thrift_structs.decode(io.BytesIO(file[start:-8]))
    return file[len(_MAGIC) : start], metadata


class JoinedFile:
    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path, self.rows = path, 0
        self._stream, self._hasher = path.open("wb"), hashlib.sha256()
        self._footer = _written(schema.empty_table())[1]
        self._groups: list[bytes] = []
        self._hashing = ThreadPoolExecutor(1)
        self._hashed = self._hashing.submit(self._hasher.update, _MAGIC)
        self._stream.write(_MAGIC)

    def _write(self, data: Any) -> None:
        self._hashed.result()  # so that no more than one column waits in memory
        self._hashed = self._hashing.submit(self._hasher.update, data)
        self._stream.write(data)

    def append(self, rows: int, columns: Sequence[EncodedColumn]) -> None:
        """One row group. The columns' metadata is changed, so each can be appended only once."""
        group, chunks = dict(columns[0].row_group), []
        group.pop(_ORDINAL, None)
        _move(group, (_GROUP_OFFSET,), self._stream.tell() - len(_MAGIC))
        for column in columns:
            shift = self._stream.tell() - len(_MAGIC)
            for chunk in column.row_group[_COLUMNS][1][1]:
                _move(chunk, (_CHUNK_OFFSET,), shift)
                _move(chunk[_COLUMN_METADATA][1], _PAGE_OFFSETS, shift)
                chunks.append(chunk)
            self._write(column.pages)
        kind, (item_kind, _) = group[_COLUMNS]
        group[_COLUMNS] = kind, (item_kind, chunks)
        for size in (_PLAIN_BYTES, _STORED_BYTES):
            group[size] = group[size][0], sum(column.row_group[size][1] for column in columns)
        self._groups.append(thrift_structs.encode(group))
        self.rows += rows
        release_behind(self._stream)

    def close(self, split: str) -> File:
        with self._stream, self._hashing:
            whole = dict(self._footer)
            whole[_NUM_ROWS] = whole[_NUM_ROWS][0], self.rows
            kind, (item_kind, _) = whole[_ROW_GROUPS]
            whole[_ROW_GROUPS] = kind, (item_kind, self._groups)
            encoded = thrift_structs.encode(whole)
            self._write(encoded + len(encoded).to_bytes(4, "little") + _MAGIC)
        # Counted as a reader will count them.
        metadata = pq.read_metadata(self.path)
        rows = sum(metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))
        size, sha256 = self.path.stat().st_size, self._hasher.hexdigest()
        return File(split=split, rows=rows, bytes=size, sha256=sha256)


def _move(struct: thrift_structs.Struct, fields: tuple[int, ...], shift: int) -> None:
    for field in fields:
        if field in struct and struct[field][1]:  # 0 stands for none
            struct[field] = struct[field][0], struct[field][1] + shift

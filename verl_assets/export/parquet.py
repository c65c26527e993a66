"""Writing one parquet file from pieces that were encoded apart.

Compressing is the largest cost of a build, and Arrow's writer does it on one core. So each batch is
written by Arrow as a small file of its own, wherever it was computed, and these are then joined:
their pages are appended as they are, and the offsets in their footers are moved to match.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from verl_assets.export import footer
from verl_assets.manifest.model import File

_MAGIC = b"PAR1"
# Field numbers from parquet.thrift.
_NUM_ROWS, _ROW_GROUPS = 3, 4  # FileMetaData
_COLUMNS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7  # RowGroup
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
class Encoded:
    rows: int
    pages: pa.Buffer
    footer: footer.Struct


def encode(table: pa.Table) -> Encoded:
    """A batch is small, so no row group nears the 2 GiB that a reader can take in one field."""
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        compression="zstd",  # as quick as Snappy, and 30% less to write, hash and copy
        compression_level=1,
        use_dictionary=_REPETITIVE,
        write_statistics=False,
        write_page_index=False,
    )
    file = sink.getvalue()
    start = len(file) - 8 - int.from_bytes(file[-8:-4].to_pybytes(), "little")
    return Encoded(
        len(table), file[len(_MAGIC) : start], footer.decode(file[start:-8].to_pybytes())
    )


class JoinedFile:
    def __init__(self, path: Path) -> None:
        self.path, self.rows = path, 0
        self._stream, self._hasher = path.open("wb"), hashlib.sha256()
        self._footer: footer.Struct = {}
        self._groups: list[bytes] = []
        self._write(_MAGIC)

    def _write(self, data: Any) -> None:
        self._stream.write(data)
        self._hasher.update(data)

    def append(self, piece: Encoded) -> None:
        shift = self._stream.tell() - len(_MAGIC)
        for group in piece.footer[_ROW_GROUPS][1][1]:
            group.pop(_ORDINAL, None)
            _move(group, (_GROUP_OFFSET,), shift)
            for column in group[_COLUMNS][1][1]:
                _move(column, (_CHUNK_OFFSET,), shift)
                _move(column[_COLUMN_METADATA][1], _PAGE_OFFSETS, shift)
            self._groups.append(footer.encode(group))
        self._write(piece.pages)
        self._footer, self.rows = piece.footer, self.rows + piece.rows

    def close(self, split: str) -> File:
        with self._stream:
            whole = dict(self._footer)
            whole[_NUM_ROWS] = whole[_NUM_ROWS][0], self.rows
            kind, (item_kind, _) = whole[_ROW_GROUPS]
            whole[_ROW_GROUPS] = kind, (item_kind, self._groups)
            encoded = footer.encode(whole)
            self._write(encoded + len(encoded).to_bytes(4, "little") + _MAGIC)
        # Counted as a reader will count them.
        metadata = pq.read_metadata(self.path)
        rows = sum(metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))
        size, sha256 = self.path.stat().st_size, self._hasher.hexdigest()
        return File(split=split, rows=rows, bytes=size, sha256=sha256)


def _move(struct: footer.Struct, fields: tuple[int, ...], shift: int) -> None:
    for field in fields:
        if field in struct and struct[field][1]:  # 0 stands for none
            struct[field] = struct[field][0], struct[field][1] + shift

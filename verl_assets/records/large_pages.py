"""Reading a row group whose pages are too large to hold, as Arrow writes for large images.

Arrow's reader holds a page twice over. So such a column is unpacked into a temporary file, Arrow
decodes a copy of the group in which each value is only its place in that file, and the values are
put back a batch at a time.
"""

import io
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from verl_assets.records import thrift_structs

LARGE_PAGE_BYTES = 128 << 20
# Field numbers and values from parquet.thrift.
_PLAIN_SIZE, _STORED_SIZE, _CHECKSUM, _DATA_PAGE, _DATA_PAGE_V2 = 2, 3, 4, 5, 8
_V1_ENCODING, _V2_ENCODING, _V2_LEVEL_SIZES, _V2_IS_PACKED = 2, 4, (5, 6), 7
_PLAIN, _FROM_DICTIONARY = 0, (2, 8)
_CODECS = {"UNCOMPRESSED": None, "SNAPPY": "snappy", "ZSTD": "zstd", "GZIP": "gzip"}
_BYTE_TYPES = (pa.binary(), pa.large_binary(), pa.string(), pa.large_string())
_SNAPPY_BLOCK = 1 << 16


class _UnusualFileError(Exception):
    """It is left to Arrow."""


def group_batches(
    path: Path, file: pq.ParquetFile, group: int, rows: int, *, use_threads: bool
) -> Iterator[pa.RecordBatch]:
    """One row group, in batches of so many rows."""
    if file.metadata.row_group(group).total_byte_size <= LARGE_PAGE_BYTES:
        yield from file.iter_batches(rows, [group], use_threads=use_threads)
        return
    with tempfile.NamedTemporaryFile() as copy, tempfile.TemporaryFile() as values:
        try:
            moved = _copy_group(path, file, group, copy, values)
        except (_UnusualFileError, OSError, EOFError, IndexError, pa.ArrowException):
            yield from file.iter_batches(rows, [group], use_threads=use_threads)
            return
        small = pq.ParquetFile(
            copy.name, metadata=file.metadata, buffer_size=1 << 20, pre_buffer=False
        )
        for batch in small.iter_batches(rows, [group], use_threads=use_threads):
            leaves = iter(moved)
            columns = [_restored(column, leaves, values) for column in batch.columns]
            yield pa.record_batch(columns, schema=batch.schema)


def _copy_group(
    path: Path, file: pq.ParquetFile, group: int, copy: IO[bytes], values: IO[bytes]
) -> list[bool]:
    """Each column stays at its offset, so the footer still holds. Returns which were changed."""
    stated, kinds = file.metadata.row_group(group), list(_leaves(pa.struct(file.schema_arrow)))
    chunks = list(map(stated.column, range(stated.num_columns)))
    with path.open("rb") as source, pa.OSFile(str(path)) as native:
        moved = [
            kind in _BYTE_TYPES
            and any(page[_PLAIN_SIZE][1] > LARGE_PAGE_BYTES for page, _ in _pages(source, chunk))
            for kind, chunk in zip(kinds, chunks, strict=False)
        ]
        if len(kinds) != len(chunks) or not any(moved):
            raise _UnusualFileError
        for at, chunk in enumerate(chunks):
            copy.seek(start := _start(chunk))
            if not moved[at]:
                shutil.copyfileobj(native.get_stream(start, chunk.total_compressed_size), copy)
            for header, offset in _pages(source, chunk) if moved[at] else ():
                page = native.get_stream(offset, header[_STORED_SIZE][1])
                copy.write(_small_page(header, page, chunk, file.schema.column(at), values))
            if copy.tell() > start + chunk.total_compressed_size:
                raise _UnusualFileError
    copy.truncate(path.stat().st_size)
    copy.flush()
    return moved


def _leaves(kind: pa.DataType) -> Iterator[pa.DataType]:
    if pa.types.is_struct(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind):
        for at in range(kind.num_fields):
            yield from _leaves(kind.field(at).type)
    else:
        yield kind


def _start(chunk: pq.ColumnChunkMetaData) -> int:
    return int(min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset))))


def _pages(source: IO[bytes], chunk: pq.ColumnChunkMetaData) -> Iterator[tuple[Any, int]]:
    """Each page's header, and where its content begins."""
    offset = _start(chunk)
    while offset < _start(chunk) + chunk.total_compressed_size:
        source.seek(offset)
        header, offset = thrift_structs.decode(source), source.tell()
        size = max(header[_STORED_SIZE][1], 0)
        yield header, offset
        offset += size


def _small_page(
    header: Any, page: Any, chunk: pq.ColumnChunkMetaData, column: Any, values: IO[bytes]
) -> bytes:
    """The page with its header, each value replaced by its offset and size in `values`."""
    v1, v2 = (header.get(number, (0, {}))[1] for number in (_DATA_PAGE, _DATA_PAGE_V2))
    encoding = (v1.get(_V1_ENCODING) or v2.get(_V2_ENCODING) or (0, _PLAIN))[1]
    if encoding in _FROM_DICTIONARY:
        return thrift_structs.encode(header) + bytes(page.read(header[_STORED_SIZE][1]))
    if encoding != _PLAIN or chunk.compression not in _CODECS:
        raise _UnusualFileError
    # The second version has its levels in front and never packed. The first packs them too.
    front = bytes(page.read(sum(v2[number][1] for number in _V2_LEVEL_SIZES))) if v2 else b""
    levels = bool(v1) * (bool(column.max_repetition_level) + bool(column.max_definition_level))
    codec = _CODECS[chunk.compression] if v2.get(_V2_IS_PACKED, (0, True))[1] else None
    start = values.seek(0, io.SEEK_END)
    if codec == "snappy":
        values.writelines(_snappy_blocks(page, header[_PLAIN_SIZE][1] - len(front)))
    else:
        shutil.copyfileobj(pa.input_stream(page, compression=codec), values)
    plain = b"".join(_places(values, start, levels))
    stored = pa.compress(plain, codec, asbytes=True) if codec else plain
    header.pop(_CHECKSUM, None)
    for number, content in ((_PLAIN_SIZE, plain), (_STORED_SIZE, stored)):
        header[number] = header[number][0], len(front) + len(content)
    return thrift_structs.encode(header) + front + bytes(stored)


def _places(values: IO[bytes], start: int, levels: int) -> Iterator[bytes]:
    """Levels and values alike are four bytes of size and then their content. The levels stay."""
    end = values.tell()
    while start < end:
        values.seek(start)
        size = int.from_bytes(values.read(4), "little")
        item = values.read(size) if levels > 0 else b"%d %d" % (start + 4, size)
        yield len(item).to_bytes(4, "little") + item
        start, levels = start + 4 + size, levels - 1
    if start != end:
        raise _UnusualFileError


def _snappy_blocks(page: Any, size: int) -> Iterator[bytes]:
    """Arrow unpacks Snappy only whole. Its writers pack each 64 KiB apart, so those are cut out."""
    page.read(len(_varint(size)))
    packed = b""
    for start in range(0, size, _SNAPPY_BLOCK):
        packed += page.read(2 * _SNAPPY_BLOCK - len(packed))
        wanted, at, made = min(size - start, _SNAPPY_BLOCK), 0, 0
        while made < wanted:
            kind, length = packed[at] & 3, packed[at] >> 2
            if kind:  # a copy of earlier bytes
                at += (2, 3, 5)[kind - 1]
                made += (length & 7) + 4 if kind == 1 else length + 1
                continue
            extra = max(length - 59, 0)
            length = int.from_bytes(packed[at + 1 : at + 1 + extra], "little") if extra else length
            at, made = at + 2 + extra + length, made + length + 1
        yield pa.decompress(_varint(wanted) + packed[:at], wanted, "snappy", asbytes=True)
        packed = packed[at:]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _restored(array: pa.Array, moved: Iterator[bool], values: IO[bytes]) -> pa.Array:
    if pa.types.is_struct(array.type):
        fields = [_restored(array.field(at), moved, values) for at in range(array.type.num_fields)]
        return pa.StructArray.from_arrays(fields, fields=list(array.type), mask=array.is_null())
    if pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        items = _restored(array.values, moved, values)
        return type(array).from_arrays(array.offsets, items, array.type, mask=array.is_null())
    if not next(moved):
        return array
    found = [place and _value(values, *map(int, place.split())) for place in array.to_pylist()]
    return pa.array(found, pa.large_binary()).cast(array.type, safe=False)


def _value(values: IO[bytes], offset: int, size: int) -> bytes:
    values.seek(offset)
    return values.read(size)

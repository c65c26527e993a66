"""Reading a split's files, in order, as chunks of records."""

import itertools
import os
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from verl_assets.recipe.source import Source
from verl_assets.records.table import BATCH_BYTES, BATCH_ROWS, Records, shared_schema
from verl_assets.sources.partitions import partitions_of
from verl_assets.sources.readers import format_of, read_file
from verl_assets.sources.readers.base import Chunk, Reading, chunks
from verl_assets.sources.readers.json_text import Item
from verl_assets.sources.readers.nesting import unnested
from verl_assets.sources.snapshot import SourceFile

_SHARED_BYTES = BATCH_BYTES // 4
_SHARED_ROWS = BATCH_ROWS // 4
_FILES_KEPT_APART = 32


def content_key(file: SourceFile) -> tuple[object, ...]:
    """All that decides a file's records, besides the recipe. Part of it lies in the file's name."""
    return format_of(file.name), partitions_of(file.name), file.sha256


def read_together(
    files: list[SourceFile], alone: Container[SourceFile] = ()
) -> Iterator[list[SourceFile]]:
    """The files in groups, each of which is cached as one.

    Most are alone. Where there are many, small ones share a group, since each group costs every
    stage a fixed time. A file that is appended changes no group but the last.
    """
    group: list[SourceFile] = []
    held = 0
    for at, file in enumerate(files):
        is_alone = at < _FILES_KEPT_APART or file in alone
        size = _SHARED_BYTES if is_alone else _size(file)
        if group and held + size > _SHARED_BYTES:
            yield group
            group, held = [], 0
        group.append(file)
        held += size
    if group:
        yield group


def _size(file: SourceFile) -> int:
    try:
        return max(os.path.getsize(file.path), 1)
    except OSError:  # the reader says what is wrong with it
        return 1


def reading_of(
    file: SourceFile, source: Source, hints: frozenset[str] = frozenset(), transformed: bool = False
) -> Reading:
    suffix, compression = format_of(file.name, source.format)
    return Reading(file.name, Path(file.path), suffix, compression, source, hints, transformed)


def read_files(
    files: list[SourceFile],
    source: Source,
    hints: frozenset[str] = frozenset(),
    *,
    transformed: bool = False,
) -> Iterator[Chunk]:
    def read(file: SourceFile) -> Iterator[Chunk]:
        rows = 0
        for chunk in read_pinned(file, reading_of(file, source, hints, transformed)):
            rows += len(chunk)
            yield chunk
        if not rows:
            yield Chunk(Records.from_dicts([]), notes=[f"{file.name} has no rows."]).in_file("")

    return _coalesced(chunk for file in files for chunk in read(file))


def read_pinned(file: SourceFile, reading: Reading) -> Iterator[Chunk]:
    partitions = partitions_of(file.name)
    found = read_file(reading)
    if keys := reading.options.unnest:
        notes: list[str] = []
        found = chunks(_unnested(found, keys, file.name, notes), notes)
    for chunk in found:
        yield replace(chunk, records=chunk.records.with_defaults(partitions)).in_file(file.name)
    file.require_unchanged()


def _unnested(
    found: Iterable[Chunk], keys: list[str], name: str, notes: list[str]
) -> Iterator[Item]:
    """Each inner record has the line of the one around it."""
    opened: set[str] = set()
    for chunk in found:
        notes += chunk.notes
        records = iter(chunk.records.to_dicts())
        for at, line in enumerate(chunk.lines.to_pylist()):
            if at in chunk.broken:
                yield chunk.broken[at], len(str(chunk.broken[at].text)), line
            else:
                yield from ((r, len(str(r)), line) for r in unnested(next(records), keys, opened))
    if unopened := [key for key in keys if key not in opened]:
        notes.append(f"`source.unnest`: no record of {name} has a list under '{unopened[0]}'.")


def _coalesced(found: Iterable[Chunk]) -> Iterator[Chunk]:
    """Join small chunks, since each costs every later stage a fixed time."""
    pending: list[Chunk] = []
    schema: pa.Schema | None = None
    size = rows = 0
    for chunk in found:
        records = chunk.records
        if records.size:
            own = records.table.schema
            shared = own if schema is None else shared_schema(schema, own)
            is_large = len(chunk) >= _SHARED_ROWS or records.table.nbytes >= _SHARED_BYTES
            if rows and (is_large or shared is None):
                yield _joined(pending)
                pending, shared, size, rows = [], own, 0, 0
            schema = shared
        pending.append(chunk)
        size += records.table.nbytes + sum(len(str(row.text)) for row in chunk.broken.values())
        rows += len(chunk)
        if size >= _SHARED_BYTES or rows >= _SHARED_ROWS:
            yield _joined(pending)
            pending, schema, size, rows = [], None, 0, 0
    if pending:
        yield _joined(pending)


def _joined(pending: list[Chunk]) -> Chunk:
    if len(pending) == 1:
        return pending[0]
    starts = itertools.accumulate(map(len, pending), initial=0)
    broken = {
        start + position: row
        for start, chunk in zip(starts, pending, strict=False)
        for position, row in chunk.broken.items()
    }
    notes = [note for chunk in pending for note in chunk.notes]
    places = pa.concat_arrays([chunk.places for chunk in pending])
    return Chunk(Records.concat([chunk.records for chunk in pending]), broken, notes, places)

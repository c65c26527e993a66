"""A part: the rows of one span of a source file, as one stage left them.

The first part of a chain holds records, or points into a parquet source. A later one holds only the
columns that its stage adds, and which of the rows before it go on.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from verl_assets.errors import DataError
from verl_assets.formats.prompt import prompts
from verl_assets.recipe.model import Turn
from verl_assets.records.batch import Batch, Columns, Entry, Problems, json_lines
from verl_assets.records.ledger import Summary
from verl_assets.records.table import Records, single
from verl_assets.sources.spans import Span
from verl_assets.stages import cache

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_IN_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)
_KEEP, _ROW, _PLACE = "\0keep", "\0row", "\0place"


class DamagedPartError(DataError):
    def __init__(self, file: object) -> None:
        super().__init__(
            f"The cached file {file} is missing or has changed. Build the recipe again, which "
            "computes it anew. All the steps of a run must share the work folder."
        )
        self.file = file

    def __reduce__(self) -> tuple[type["DamagedPartError"], tuple[object]]:
        return DamagedPartError, (self.file,)


@dataclass(frozen=True)
class StoredBatch:
    """What a step made of one batch, as the cache holds it."""

    columns: pa.Buffer
    rejected: bytes
    summary: Summary
    records: pa.Buffer = b""
    """The batch itself, where no earlier part has it."""
    untransformed: pa.Buffer = b""
    """The same before `transform`, for showing a row's source."""
    prompt: Sequence[Turn] = ()
    """The turns, if the column `prompt` is made again when it is read."""
    drops_columns: bool = False

    @classmethod
    def of(cls, keep: pa.Array, columns: Columns, entries: list[Entry], summary: Summary) -> Self:
        """`keep` and `columns` have a value for each row that came in."""
        table = _packed(pa.table({_KEEP: keep, **columns}))
        return cls(table, b"".join(json_lines(entries)), summary)

    def over(self, batch: Batch) -> Batch:
        """The rows that go on, from those that came in."""
        table = _unpacked(self.columns)
        columns = {name: single(table[name]) for name in table.column_names}
        keep = columns.pop(_KEEP)
        if self.prompt:
            columns = {"prompt": prompts(self.prompt, batch, Problems()).messages, **columns}
        batch = replace(batch, columns={}) if self.drops_columns else batch
        return batch.add(columns).filter(keep)


def packed_records(batch: Batch) -> pa.Buffer:
    table, own = batch.records.table, pa.table({_ROW: batch.rows, _PLACE: batch.places})
    schema = pa.schema([*own.schema, *table.schema])
    return _packed(pa.table([*own.columns, *table.columns], schema=schema))


def unpacked_records(content: pa.Buffer, split: str) -> Batch:
    table = _unpacked(content)
    rows, places = map(single, table.columns[:2])
    records = Records(table.select(range(2, table.num_columns)), len(rows))
    return Batch(split, rows, records, places=places)


def _packed(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=_COMPRESSED) as stream:
        stream.write_table(table)
    return sink.getvalue()


def _unpacked(content: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(content, options=_IN_THIS_THREAD).read_all()


def edition_of(name: str, stored: Iterable[StoredBatch]) -> str:
    """Names these very rows, since one key can give others once a file that was read changes."""
    hasher = xxhash.xxh3_128(name.encode())
    for batch in stored:
        for content in (batch.columns, batch.rejected, batch.records):
            hasher.update(content)
    return hasher.hexdigest()


class _Line(msgspec.Struct):
    row: int


_LINE = msgspec.json.Decoder(_Line)


@dataclass(frozen=True)
class Part:
    """A handle with those of the earlier stages: all that a worker needs in order to read it."""

    file: Path
    edition: str
    split: str
    source_rows: range
    """The numbers of the source's rows that it was made from."""
    earlier: "Part | Span | None"
    rows: int
    """How many go on."""
    has_rejected: bool
    lists_earlier: bool
    """False for all but one of the parts that share an earlier one, whose rejections it lists."""
    read_log: Path | None
    is_new: bool
    """Whether this build computed it."""

    def batches(self) -> Iterator[Batch]:
        if self.earlier is None:
            yield from (s.over(unpacked_records(s.records, self.split)) for s in self.stored())
            return
        for batch, stored in zip(self.earlier.batches(), self.stored(), strict=True):
            yield stored.over(replace(batch, split=self.split))

    def beside(self, values: np.ndarray) -> Iterator[tuple[Batch, np.ndarray]]:
        """Each batch, with its own rows' share of values that there is one of for each row."""
        start = 0
        for batch in self.batches():
            yield batch, values[start : (start := start + len(batch))]

    def rejected(self, more: Iterable[bytes] = ()) -> list[bytes]:
        """A line for each of its rows that was set aside up to here, in row order."""
        earlier = self.earlier if self.lists_earlier else None
        lines = earlier.rejected() if isinstance(earlier, Part) else []
        for stored in self.stored() if self.has_rejected else ():
            lines += stored.rejected.splitlines(keepends=True)
        return sorted([*lines, *more], key=lambda line: _LINE.decode(line).row)

    @property
    def chain(self) -> list["Part"]:
        """From the first to this one."""
        return [*(self.earlier.chain if isinstance(self.earlier, Part) else []), self]

    def stored(self) -> list[StoredBatch]:
        found = cache.read_sealed(self.file)
        if found is None or edition_of(self.file.name, found.value) != self.edition:
            raise DamagedPartError(self.file)
        return list(found.value)


def why_outdated(read_logs: Iterable[str]) -> str | None:
    """What some parts read that has changed since."""
    return next(filter(None, (cache.why_outdated(Path(log)) for log in read_logs)), None)

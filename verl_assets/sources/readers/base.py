"""What every reader is given, and how its records become chunks."""

import codecs
import io
import lzma
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from verl_assets.errors import DataError, RowError
from verl_assets.recipe.source import Source
from verl_assets.records.batch import Batch, Entry, entry
from verl_assets.records.table import BATCH_BYTES, BATCH_ROWS, Records, check_storable
from verl_assets.records.values import MAX_RECORD_BYTES

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
_BLOCK = 1 << 17


@dataclass(frozen=True)
class Reading:
    name: str
    path: Path
    suffix: str
    compression: str | None
    options: Source
    hints: frozenset[str] = frozenset()
    """Lower-case names of fields that the recipe uses, which help to find a header."""
    transformed: bool = False
    """Whether a `transform` comes first, so that the hints may not be this file's names."""
    row_groups: range | None = None
    """Those to read of a parquet file, if not all."""

    def open(self) -> Any:
        if self.compression == "xz":  # which Arrow lacks
            return lzma.open(self.path)
        return pa.input_stream(str(self.path), compression=self.compression, buffer_size=1 << 20)

    def open_text(self, newline: str | None = None) -> io.TextIOWrapper:
        encoding = codecs.lookup(self.options.encoding).name
        encoding = "utf-8-sig" if encoding == "utf-8" else encoding
        return io.TextIOWrapper(self.open(), encoding, newline=newline)

    def lines(self) -> Iterator[str]:
        """With their ends as they are."""
        with self.open_text(newline="") as stream:
            while line := stream.readline(MAX_RECORD_BYTES + 1):
                if len(line) > MAX_RECORD_BYTES:
                    raise self.too_large()
                yield line

    def blocks(self) -> Iterator[str]:
        """Whole lines, many at a time, each ending in a line feed alone."""
        with self.open_text() as stream:
            while start := stream.read(_BLOCK):
                rest = stream.readline(MAX_RECORD_BYTES + 1)
                if len(start) - start.rfind("\n") - 1 + len(rest) > MAX_RECORD_BYTES:
                    raise self.too_large()
                yield start + rest

    def too_large(self) -> DataError:
        return DataError(
            f"{self.name} holds a record of more than {MAX_RECORD_BYTES:,} bytes, the limit. "
            "Split or remove that record."
        )


@dataclass(frozen=True)
class Broken:
    """A row that could not be read. It keeps its number."""

    error: RowError
    text: Any


@dataclass(frozen=True)
class Chunk:
    """Consecutive source rows."""

    records: Records
    broken: dict[int, Broken] = field(default_factory=dict)
    """By position among all the chunk's rows."""
    notes: list[str] = field(default_factory=list)
    """Warnings for the build's output, such as a row that looks like a total."""

    def __len__(self) -> int:
        return self.records.size + len(self.broken)

    def numbered(self, split: str, first_row: int) -> tuple[Batch, list[Entry]]:
        """The records, and an entry for each row that could not be read."""
        rows = np.delete(np.arange(first_row, first_row + len(self)), list(self.broken))
        lost = [entry(split, first_row + i, "raw", b.error, b.text) for i, b in self.broken.items()]
        return Batch(split, pa.array(rows, pa.int64()), self.records), lost


def chunks(items: Iterable[tuple[Any, ...]], notes: list[str] | None = None) -> Iterator[Chunk]:
    """Group records, or Broken rows, by their sizes in bytes.

    `notes` may grow while the items are read. They follow the rows, in a chunk of their own.
    """
    pending: list[Any] = []
    total = 0
    for item, size, *_ in items:
        pending.append(item)
        total += size
        if total >= BATCH_BYTES or len(pending) >= BATCH_ROWS:
            chunk, pending, total = _chunk(pending), [], 0
            yield chunk
    if pending:
        yield _chunk(pending)
    if notes:
        yield Chunk(Records.from_dicts([]), notes=notes)


def _chunk(items: list[Any]) -> Chunk:
    if set(map(type, items)) == {dict}:
        try:
            return Chunk(Records.from_dicts(items))
        except (TypeError, ValueError):
            pass
    checked = [_checked(item) for item in items]
    broken = {i: item for i, item in enumerate(checked) if isinstance(item, Broken)}
    return Chunk(Records.from_dicts([x for x in checked if not isinstance(x, Broken)]), broken)


def _checked(item: Any) -> Any:
    try:
        if not isinstance(item, Broken):
            check_storable(item)
    except RowError as error:
        return Broken(error, item)
    return item

"""What every reader is given, and how its records become chunks."""

import codecs
import functools
import io
import lzma
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from verl_assets.errors import DataError, RowError
from verl_assets.recipe.source import Source
from verl_assets.records.batch import Batch, Entry, entry, places_in
from verl_assets.records.table import BATCH_BYTES, BATCH_ROWS, Records, check_storable
from verl_assets.records.values import MAX_RECORD_BYTES

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
_LONG_LINE = 32 << 20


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
            yield from iter(self._line_reader(stream), "")

    def blocks(self) -> Iterator[str]:
        """Whole lines, a batch at a time, each ending in a line feed alone."""
        with self.open_text() as stream:
            rest_of_line = self._line_reader(stream)
            while start := stream.read(BATCH_BYTES):
                yield start + rest_of_line()

    def _line_reader(self, stream: io.TextIOWrapper) -> Callable[[], str]:
        """Before it holds a very long line, it measures the file's lines without holding any."""
        measure = functools.cache(self._refuse_long_lines)

        def read_line() -> str:
            line = stream.readline(_LONG_LINE)
            if len(line) < _LONG_LINE or line[-1] in "\r\n":
                return line
            measure()
            return line + stream.readline()

        return read_line

    def _refuse_long_lines(self) -> None:
        size = 0
        with self.open_text() as stream:
            while piece := stream.read(_LONG_LINE // 32):
                if size + len(piece.partition("\n")[0]) > MAX_RECORD_BYTES:
                    raise self.too_large()
                size = len(piece.rpartition("\n")[2]) + (0 if "\n" in piece else size)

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
    places: pa.StructArray | None = None
    """The file and line of all its rows, as far as they are known."""

    def __len__(self) -> int:
        return self.records.size + len(self.broken)

    @property
    def lines(self) -> pa.Array:
        return pa.nulls(len(self)) if self.places is None else self.places.field("line")

    def in_file(self, name: str) -> "Chunk":
        return replace(self, places=places_in(name, self.lines))

    def numbered(self, split: str, first_row: int) -> tuple[Batch, list[Entry]]:
        """The records, and an entry for each row that could not be read."""
        places = places_in(None, self.lines) if self.places is None else self.places
        lost = [
            entry(split, first_row + at, "raw", row.error, row.text, places[at].as_py())
            for at, row in self.broken.items()
        ]
        sound = np.delete(np.arange(len(self)), list(self.broken))
        places = places.take(sound) if lost else places
        return Batch(split, pa.array(first_row + sound), self.records, places=places), lost


def chunks(items: Iterable[tuple[Any, ...]], notes: list[str] | None = None) -> Iterator[Chunk]:
    """Group records, or Broken rows. Each comes with its size in bytes, and then with its line.

    `notes` may grow while the items are read. They follow the rows, in a chunk of their own.
    """
    pending: list[Any] = []
    lines: list[int | None] = []
    total = 0
    for item in items:
        pending.append(item[0])
        lines.append(item[2] if len(item) > 2 else None)
        total += item[1]
        if total >= BATCH_BYTES or len(pending) >= BATCH_ROWS:
            chunk, pending, lines, total = _chunk(pending, lines), [], [], 0
            yield chunk
    if pending:
        yield _chunk(pending, lines)
    if notes:
        yield Chunk(Records.from_dicts([]), notes=notes)


def _chunk(items: list[Any], lines: list[int | None]) -> Chunk:
    places = places_in(None, pa.array(lines, pa.int64()))
    if set(map(type, items)) == {dict}:
        with suppress(TypeError, ValueError):
            return Chunk(Records.from_dicts(items), places=places)
    checked = [_checked(item) for item in items]
    broken = {i: item for i, item in enumerate(checked) if isinstance(item, Broken)}
    records = Records.from_dicts([item for item in checked if not isinstance(item, Broken)])
    return Chunk(records, broken, places=places)


def _checked(item: Any) -> Any:
    try:
        if not isinstance(item, Broken):
            check_storable(item)
    except RowError as error:
        return Broken(error, item)
    return item

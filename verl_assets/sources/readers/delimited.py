"""CSV and TSV. Every cell is text, exactly as written."""

import csv
import itertools
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from verl_assets.errors import DataError, RowError
from verl_assets.records.values import MAX_RECORD_BYTES
from verl_assets.sources.readers import grid
from verl_assets.sources.readers.base import Broken, Chunk, Reading, chunks

SUFFIXES = (".csv", ".tsv")
USES_HINTS = True
_FEW_LINES = 3
"""So few lines of one cell may each hold as many commas as a row by chance."""


def read(reading: Reading) -> Iterator[Chunk]:
    csv.field_size_limit(MAX_RECORD_BYTES)
    usual = "\t,;|" if reading.suffix == ".tsv" else ",;\t|"
    samples = {
        delimiter: list(itertools.islice(_Parser(reading, delimiter).rows(), grid.SAMPLE_ROWS))
        for delimiter in reading.options.delimiter or usual
    }
    delimiter = max(samples, key=lambda delimiter: _fit(samples[delimiter], reading))
    header_at = grid.find_header(samples[delimiter], reading)
    header = next(itertools.islice(_Parser(reading, delimiter).rows(), max(header_at, 0), None), [])
    if isinstance(header, Broken) and header_at != grid.NO_HEADER:
        raise DataError(f"Cannot read the header: {header.error.detail}.")
    cells = header if isinstance(header, list) else []
    is_spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    parser = _Parser(reading, delimiter, is_spaced, len(cells))
    return chunks(grid.records(parser.numbered(), header_at, reading, parser.notes), parser.notes)


def _fit(sample: list[grid.Row], reading: Reading) -> tuple[int, int]:
    """The right separator shows the recipe's fields, and gives many rows of one width."""
    named = max((grid.hints_in(row, reading) for row in sample), default=0)
    widths = Counter(len(row) for row in sample if isinstance(row, list) and len(row) > 1)
    header_at = grid.find_header(sample, reading)
    if header_at == grid.NO_HEADER:
        return 0, max(widths.values(), default=0)
    header = sample[min(header_at, len(sample) - 1)] if sample else []
    return named, widths[len(header)] if isinstance(header, list) else 0


@dataclass
class _Parser:
    """Reads rows in such a way that a stray quote swallows none of the lines after it."""

    reading: Reading
    delimiter: str
    is_spaced: bool = False
    """Whether a space follows each separator."""
    width: int = 0
    """The number of cells in a row, once the header is known."""
    notes: list[str] = field(default_factory=list)
    line: int = 1
    """The line on which the current row begins."""
    has_warned: bool = False

    def numbered(self) -> Iterator[tuple[int, grid.Row]]:
        """An unquoted separator shifts a row's cells, unseen if it pushes out an empty one."""
        count = first = 0
        for row in self.rows():
            if type(row) is list and row[self.width :] == [""] and any(row):
                count, first = count + 1, first or self.line
            yield self.line, row
        if self.width and 0 < count < (self.line - 2) / 2:
            self.notes.append(
                f"{count:,} rows of {self.reading.name} have one separator more than the header, "
                f"first on line {first}. If a cell there holds the separator, put quotes around "
                "it, or the cells after it are read as the wrong fields."
            )

    def rows(self) -> Iterator[grid.Row]:
        lines = self.reading.lines()
        again: deque[str] = deque()
        taken: list[str] = []

        def feed() -> Iterator[str]:
            while line := again.popleft() if again else next(lines, ""):
                taken.append(line)
                yield line

        while True:
            try:
                for row in csv.reader(
                    feed(),
                    delimiter=self.delimiter,
                    quotechar=None if self.reading.options.quoted is False else '"',
                    skipinitialspace=self.is_spaced,
                    strict=True,
                ):
                    is_usual = len(taken) == 1 and len(row) == self.width
                    if not is_usual and self._has_stray_quote(row, taken):
                        break
                    if len(taken) > 1 and taken[-1].endswith("\r\n"):  # a file from Windows
                        row = [cell.replace("\r\n", "\n") for cell in row]
                    yield row
                    self.line += len(taken)
                    taken.clear()
                else:
                    return
                yield self._cells(taken[0])
            except csv.Error as error:
                if "field limit" in str(error):
                    raise self.reading.too_large() from None
                yield self._badly_quoted(taken[0])
            again.extendleft(reversed(taken[1:]))
            self.line += 1
            taken.clear()

    def _cells(self, line: str) -> list[str]:
        return line.rstrip("\r\n").split(self.delimiter)

    def _badly_quoted(self, line: str) -> grid.Row:
        if self.delimiter == "\t" and line.count('"') % 2 == 0:  # TSV is often not quoted at all
            return self._cells(line)
        detail = (
            f"line {self.line} of {self.reading.name} has a stray or unclosed quote. If the "
            "file's quotes are plain text, set `source.quoted: false`"
        )
        return Broken(RowError("unreadable", detail), line.rstrip("\r\n"))

    def _has_stray_quote(self, row: list[str], lines: list[str]) -> bool:
        """Whether two quotes that are plain text were taken for the ends of a cell.

        That is certain if the lines are whole rows without them, and with them are not one.
        """
        is_tsv = self.delimiter == "\t"
        if self.reading.options.quoted or not (is_tsv or lines[1:]) or not self._are_rows(lines):
            return False
        if len(row) != self.width:
            return True
        is_prose = sum(f"{self.delimiter} " in line for line in lines) >= len(lines) / 2
        if is_prose and not (is_tsv or self.is_spaced):
            return False
        doubt = (
            f"Quotes join lines {self.line} to {self.line + len(lines) - 1} of "
            f"{self.reading.name} into one row, but each line also looks like a row. If the "
            "quotes are plain text, set `source.quoted: false`. If they enclose a cell, set it to "
            "`true`."
        )
        if is_tsv or len(lines) > _FEW_LINES:
            raise DataError(doubt)
        if not self.has_warned:
            self.notes.append(doubt)
            self.has_warned = True
        return False

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether the first line, the last and nearly all between are as wide as the table."""
        rows = [self._cells(line) for line in lines if line.strip()]
        fits = [len(cells) == self.width > 1 and bool(cells[0].strip()) for cells in rows]
        return bool(fits) and fits[0] and fits[-1] and sum(fits) >= 0.8 * len(fits)

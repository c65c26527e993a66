"""Excel workbooks. Every cell becomes text, and a merged cell gives its text to all it covers."""

import itertools
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

from verl_assets.errors import DataError, RecipeError, nearest
from verl_assets.records.values import MAX_RECORD_BYTES
from verl_assets.sources.readers import cells, grid
from verl_assets.sources.readers.base import Chunk, Reading, chunks

SUFFIXES = (".xlsx", ".xlsm")
USES_HINTS = True
SEEKS = True
_MOST_NAMED = 10
_UNCALCULATED = (
    "are read as empty: they hold formulas with no stored value. Open the workbook in a "
    "spreadsheet program and save it"
)
_ERROR = "are read as empty: they hold errors such as #DIV/0!"
_ROUNDED = "are read with all their digits, though the sheet shows them rounded"


@dataclass
class _Doubts:
    """The cells that are not read as they are shown, by what happens to them."""

    counts: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    named: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, doubt: str, cell: str) -> None:
        self.counts[doubt] += 1
        if self.counts[doubt] <= _MOST_NAMED:
            self.named[doubt].append(cell)

    def notes(self, place: str) -> Iterator[str]:
        for doubt, named in self.named.items():
            more = self.counts[doubt] - len(named)
            listed = ", ".join(named) + (f" and {more:,} more" if more else "")
            yield f"In {place}, the cells {listed} {doubt}."


def read(reading: Reading) -> Iterator[Chunk]:
    import openpyxl

    try:
        with reading.path.open("rb") as file:
            # A workbook's strings are all held in memory.
            members = zipfile.ZipFile(file).infolist()
            if any(m.file_size > MAX_RECORD_BYTES for m in members if "Strings" in m.filename):
                raise DataError(f"{reading.name} holds over 1 GiB of text. Save it as CSV.")
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                notes: list[str] = []
                yield from chunks(_records(book, reading, notes), notes)
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise DataError(
            f"{reading.name} is not a valid .xlsx workbook: {error}. The file may be truncated."
        ) from error


def _records(book: Any, reading: Reading, notes: list[str]) -> Iterator[tuple[Any, int, int]]:
    sheet, sample = _choose(book, reading, notes)
    header_at = grid.find_header(sample, reading)
    doubts = _Doubts()
    rows = _unmerged(_rows(sheet, doubts), _survey(sheet, doubts), header_at)
    yield from grid.records(enumerate(rows, 1), header_at, reading, notes)
    notes += doubts.notes(reading.name)


def _choose(book: Any, reading: Reading, notes: list[str]) -> tuple[Any, list[list[str]]]:
    samples = {
        sheet.title: list(itertools.islice(_rows(sheet, _Doubts()), grid.SAMPLE_ROWS))
        for sheet in book.worksheets
    }
    if wanted := reading.options.sheet:
        if wanted not in samples:
            raise RecipeError(f"{reading.name} has no sheet '{wanted}'. {nearest(wanted, samples)}")
        return book[wanted], samples[wanted]
    filled = [title for title, rows in samples.items() if any(map(any, rows))]
    named = [t for t in filled if any(grid.hints_in(row, reading) for row in samples[t])]
    title, *rivals = named or filled or list(samples)[:1]
    if rivals:
        raise RecipeError(
            f"{reading.name} has the sheets {', '.join([title, *rivals])}. "
            "Name one in `source.sheet`."
        )
    if others := [other for other in filled if other != title]:
        notes.append(
            f"Only the sheet '{title}' of {reading.name} is read. The recipe's fields are not "
            f"in: {', '.join(others)}."
        )
    return book[title], samples[title]


def _rows(sheet: Any, doubts: _Doubts) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some writers state a size that cuts rows off
    for row in sheet.iter_rows():
        yield [_text(cell, doubts) for cell in row]


def _text(cell: Any, doubts: _Doubts) -> str:
    if cell.value is None:
        return ""
    if cell.data_type == "e":
        doubts.add(_ERROR, cell.coordinate)
        return ""
    shape = cell.number_format if cell.data_type == "n" else None
    text, is_shown_rounded = cells.text_of(cell.value, shape or "")
    if is_shown_rounded:
        doubts.add(_ROUNDED, cell.coordinate)
    return text


def _survey(sheet: Any, doubts: _Doubts) -> list[Any]:
    """The merged ranges, and formulas with no value: openpyxl's streaming reader hides both."""
    from openpyxl.worksheet.cell_range import CellRange

    merged = []
    with sheet._get_source() as source:
        for _, element in ElementTree.iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                merged.append(CellRange(element.get("ref")))
            elif tag == "row":
                for cell in element.iterfind("{*}c/{*}f/.."):
                    # Only a formula that gave text can have an empty value.
                    value = cell.findtext("{*}v")
                    if value is None or not (value or cell.get("t") == "str"):
                        doubts.add(_UNCALCULATED, cell.get("r", "?"))
                element.clear()
    return merged


def _unmerged(rows: Iterable[list[str]], merged: list[Any], header_at: int) -> Iterator[list[str]]:
    """A merged cell fills its rows. It fills its columns too, unless it is a heading."""
    starting = defaultdict(list)
    for area in merged:
        starting[area.min_row].append(area)
    covering: list[tuple[Any, str]] = []
    width = 0
    for number, row in enumerate(rows, 1):
        width = len(row) if number == header_at + 1 else width
        covering = [(area, text) for area, text in covering if area.max_row >= number]
        # The rest of a header that is two rows high is no record.
        if number > header_at + 1:
            covering = [(area, text) for area, text in covering if area.min_row > header_at + 1]
        covering += [(a, "".join(row[a.min_col - 1 : a.min_col])) for a in starting.pop(number, ())]
        own = sum(map(bool, row))
        for area, text in covering if own else ():
            is_heading = number <= header_at + 1 or (own == 1 and area.min_row == number)
            last = area.min_col if is_heading else min(area.max_col, width or area.max_col)
            last = max(last, area.min_col)
            row += [""] * (last - len(row))
            row[area.min_col - 1 : last] = [text] * (last - area.min_col + 1)
        yield row

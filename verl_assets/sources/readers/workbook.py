"""Excel workbooks. Every cell becomes the text that a CSV file would hold."""

import datetime
import itertools
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from verl_assets.errors import DataError, RecipeError, nearest
from verl_assets.records.values import MAX_RECORD_BYTES, to_text
from verl_assets.sources.readers import grid
from verl_assets.sources.readers.base import Chunk, Reading, chunks

SUFFIXES = (".xlsx", ".xlsm")
USES_HINTS = True
SEEKS = True
_PADDED = re.compile(r"(0+)(?:\.(0+))?")


def read(reading: Reading) -> Iterator[Chunk]:
    import openpyxl

    try:
        with reading.path.open("rb") as file:
            # A workbook's strings are all held in memory.
            members = zipfile.ZipFile(file).infolist()
            if any(m.file_size > MAX_RECORD_BYTES for m in members if "Strings" in m.filename):
                raise DataError(f"{reading.name} holds over 1 GiB of text. Save it as CSV.")
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                sheet, sample = _choose(book, reading)
                header_at = grid.find_header(sample, reading)
                yield from chunks(grid.records(_rows(sheet), header_at, reading))
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise DataError(f"{reading.name} is not a whole .xlsx workbook: {error}") from error


def _choose(book: Any, reading: Reading) -> tuple[Any, list[grid.Row]]:
    samples = {s.title: list(itertools.islice(_rows(s), grid.SAMPLE_ROWS)) for s in book.worksheets}
    if wanted := reading.options.sheet:
        if wanted not in samples:
            raise RecipeError(f"{reading.name} has no sheet '{wanted}'. {nearest(wanted, samples)}")
        return book[wanted], samples[wanted]
    filled = [title for title, rows in samples.items() if any(map(any, rows))]  # type: ignore[arg-type]
    named = [t for t in filled if any(grid.hints_in(row, reading) for row in samples[t])]
    titles = named or filled or list(samples)[:1]
    if len(titles) > 1:
        raise RecipeError(
            f"{reading.name} has the sheets {', '.join(titles)}. Name one in `source.sheet`."
        )
    return book[titles[0]], samples[titles[0]]


def _rows(sheet: Any) -> Iterator[grid.Row]:
    sheet.reset_dimensions()  # some writers state a size that cuts rows off
    for row in sheet.iter_rows():
        yield [_text(cell) for cell in row]


def _text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, str):
        return str(unescape(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.timedelta):
        return str(value)
    if type(value) in (int, float) and (shape := _PADDED.fullmatch(cell.number_format or "")):
        # A format such as 000 or 0.00 is how a sheet spells 007 and 1.50. It never rounds here.
        text = f"{value:0{len(shape[0]) + (value < 0)}.{len(shape[2] or '')}f}"
        if float(text) == value:
            return text
    return to_text(value)

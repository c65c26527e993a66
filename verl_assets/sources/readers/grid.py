"""Rows of cells, from a CSV file or a worksheet: finding the header and naming the cells."""

import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from verl_assets.errors import DataError, RowError
from verl_assets.sources.readers.base import Broken, Reading

SAMPLE_ROWS = 50
NO_HEADER = -1
Row = list[str] | Broken

_LAST_ROWS = 5
# Where files were joined, a byte-order mark also keeps the quotes after it from being read.
_PADDING = ' \t\ufeff"'
_TOTAL = re.compile(
    r"(?:(?:grand|sub|overall)[ -]?)?"
    r"(?:totals?|totale|totaal|sum|summe|gesamt\w*|suma|somme|average|mean|count|итого|合计|总计|合計)"
    r"(?: (?!of )\w+)?\s*(?:\(.*\))?\s*:?\s*[\d.,]*",
    re.IGNORECASE,
)
_LEGEND = re.compile(
    r"[-:]*|[(\[][^\d()\[\]]{1,30}[)\]]|text|string|str|number|integer|int|float", re.IGNORECASE
)
"""A cell that gives its column's unit or type, or underlines its name."""


def _filled(row: Row) -> int:
    return 0 if isinstance(row, Broken) else sum(1 for cell in row if cell.strip())


def hints_in(row: Row, reading: Reading) -> int:
    cells = [] if isinstance(row, Broken) else row
    return len(reading.hints & {cell.strip().casefold() for cell in cells})


def find_header(sample: Sequence[Row], reading: Reading) -> int:
    """The row that names the recipe's fields, or else the first that is as wide as the table."""
    if reading.options.header_row is not None:
        return reading.options.header_row - 1
    wide = _wide_rows(sample)
    named = [i for i, row in enumerate(sample) if hints_in(row, reading)]
    if reading.transformed and wide:
        # The transform may make those fields, and a cell of data may happen to spell one.
        widths = list(map(_filled, sample))
        named = [i for i in named if i <= wide[0] or widths[i] > max(widths[:i])]
    if named:
        return max(named, key=lambda i: (hints_in(sample[i], reading), i in wide, -i))
    return wide[0] if wide else 0


def _wide_rows(sample: Sequence[Row]) -> list[int]:
    """About as wide as any; or full and of the usual length, since the widest may be broken."""
    widest = max(map(_filled, sample), default=0)
    lengths = Counter(len(row) for row in sample if isinstance(row, list) and _filled(row) > 1)
    usual = max(lengths, key=lambda length: (lengths[length], length), default=widest)
    least = min(max(widest - 1, min(widest, 2)), usual)
    return [i for i, row in enumerate(sample) if _filled(row) >= least]


def records(
    rows: Iterable[tuple[int, Row]], header_at: int, reading: Reading, notes: list[str]
) -> Iterator[tuple[Any, int, int]]:
    """Each record with its size and its line, from rows that each come with their line."""
    header: list[str] = []
    names: list[str] = []
    if header_at == NO_HEADER:
        rows, ahead = itertools.tee(rows)
        names = _numbered_names([row for _, row in itertools.islice(ahead, SAMPLE_ROWS)])
        del ahead
    skipped_cells = False
    first: list[tuple[int, list[str]]] = []
    last: deque[tuple[int, list[str]]] = deque(maxlen=_LAST_ROWS)
    for position, (line, row) in enumerate(rows):
        if position < header_at:
            skipped_cells |= isinstance(row, Broken) or _filled(row) > 1
        elif isinstance(row, Broken):
            yield row, len(row.text), line
        elif position == header_at:
            header, names = _folded(row), _names(row, reading)
        elif any(cell.strip() for cell in row[len(names) :]):
            detail = (
                f"row {position + 1} of {reading.name} has {len(row)} cells, and the "
                f"{'header' if header else 'other rows'} {len(names)}. Put quotes around a cell "
                "that holds the separator"
            )
            yield Broken(RowError("unreadable", detail), row), sum(map(len, row)), line
        elif any(map(str.strip, row)):
            if row[0].strip(_PADDING).casefold() in header and _is_header(row, header, reading):
                continue
            last.append((position, row))
            if len(first) < 2:
                first.append((position, row))
            cells = row + [""] * (len(names) - len(row))
            yield dict(zip(names, cells, strict=False)), sum(map(len, row)), line
    if skipped_cells and reading.options.header_row is None:
        notes.append(
            f"Row {header_at + 1} of {reading.name} is taken as the header, and the rows above it "
            "are not read. If they are data, set `source.header_row`."
        )
    notes += _legend_notes(first, reading) if header else []
    notes += filter(None, (_total_note(position, row, reading) for position, row in last))


def _numbered_names(sample: Sequence[Row]) -> list[str]:
    """As many as most rows have cells, and more where several rows fill more."""
    widths = Counter(len(_without_blank_end(row)) for row in sample if isinstance(row, list))
    shared = [width for width, count in widths.items() if width and count > 1]
    return [f"column_{i + 1}" for i in range(max(shared or widths, default=0))]


def _legend_notes(first: list[tuple[int, list[str]]], reading: Reading) -> list[str]:
    """From the two rows under the header."""
    if [all(_LEGEND.fullmatch(cell.strip()) for cell in row) for _, row in first] != [True, False]:
        return []
    return [
        f"Row {first[0][0] + 1} of {reading.name} looks like the columns' units or types, but is "
        "read as a record. If it is not one, delete it or leave it out with `source.where`."
    ]


def _total_note(position: int, row: list[str], reading: Reading) -> str | None:
    label = next(cell.strip() for cell in row if cell.strip())
    if len(label) > 60 or not _TOTAL.fullmatch(label):
        return None
    return (
        f"Row {position + 1} of {reading.name} starts with '{label}' and looks like a total, but "
        "is read as a record. If it is a total, delete it or leave it out with `source.where`."
    )


def _without_blank_end(row: list[str]) -> list[str]:
    return row[: max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0)]


def _folded(row: list[str]) -> list[str]:
    return _without_blank_end([cell.strip(_PADDING).casefold() for cell in row])


def _is_header(row: list[str], header: list[str], reading: Reading) -> bool:
    cells = _folded(row)
    if cells != header and sorted(cells) == sorted(header):
        raise DataError(
            f"{reading.name} repeats its header in another order ({', '.join(row)}), so the rows "
            "below that would be misread. Save each table as a file of its own."
        )
    return cells == header


def _names(row: list[str], reading: Reading) -> list[str]:
    # Excel keeps a trailing separator, but a filled cell under it means a misplaced one.
    cells = _without_blank_end([cell.strip().removeprefix("\ufeff") for cell in row])
    names = [cell or f"column_{i + 1}" for i, cell in enumerate(cells)]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(f"{reading.name} has two columns named '{twice}'. Rename one.")
    return names

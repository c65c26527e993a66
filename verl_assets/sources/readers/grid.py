"""Rows of cells, from a CSV file or a worksheet: finding the header and naming the cells."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from verl_assets.errors import DataError, RowError
from verl_assets.sources.readers.base import Broken, Reading

SAMPLE_ROWS = 50
Row = list[str] | Broken


def _filled(row: Row) -> int:
    return 0 if isinstance(row, Broken) else sum(1 for cell in row if cell.strip())


def hints_in(row: Row, reading: Reading) -> int:
    cells = [] if isinstance(row, Broken) else row
    return len(reading.hints & {cell.strip().casefold() for cell in cells})


def find_header(sample: Sequence[Row], reading: Reading) -> int:
    """The row that names the recipe's fields, or else the first that is about as wide as any."""
    if reading.options.header_row:
        return reading.options.header_row - 1
    widest = max(map(_filled, sample), default=0)
    wide = [i for i, row in enumerate(sample) if _filled(row) >= max(widest - 1, min(widest, 2))]
    named = [i for i, row in enumerate(sample) if hints_in(row, reading)]
    if named:
        return max(named, key=lambda i: (hints_in(sample[i], reading), i in wide, -i))
    return wide[0] if wide else 0


def records(rows: Iterable[Row], header_at: int, reading: Reading) -> Iterator[tuple[Any, int]]:
    header: list[str] = []
    names: list[str] = []
    for position, row in enumerate(rows):
        if position < header_at:
            continue
        if isinstance(row, Broken):
            yield row, len(row.text)
        elif position == header_at:
            header, names = _trimmed(row), _names(row, reading)
        elif any(cell.strip() for cell in row[len(names) :]):
            detail = (
                f"row {position + 1} of {reading.name} has {len(row)} cells, and the header "
                f"{len(names)}. Put quotes around a cell that holds the separator"
            )
            yield Broken(RowError("unreadable", detail), row), sum(map(len, row))
        elif any(map(str.strip, row)) and not (header[0] in row[0] and _trimmed(row) == header):
            cells = row + [""] * (len(names) - len(row))
            yield dict(zip(names, cells, strict=False)), sum(map(len, row))


def _trimmed(row: list[str]) -> list[str]:
    return [cell.strip().removeprefix("\ufeff") for cell in row] or [""]


def _names(row: list[str], reading: Reading) -> list[str]:
    # Excel keeps a trailing separator, but a filled cell under it means a misplaced one.
    cells = _trimmed(row)
    while cells and not cells[-1]:
        cells.pop()
    names = [cell or f"column_{i + 1}" for i, cell in enumerate(cells)]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(f"{reading.name} has two columns named '{twice}'. Rename one.")
    return names

"""The unit that flows through the stages, and the list of rows that leave it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.errors import RowError
from verl_assets.masking import redact
from verl_assets.records.table import Records
from verl_assets.records.values import as_json_value, shorten, to_json

Entry = dict[str, Any]
"""One line of rejected.jsonl."""
Columns = dict[str, pa.Array]


class Problems(dict[int, RowError]):
    """What is wrong with which position of a batch. A row keeps the first fault found."""

    def flag(self, mask: pa.Array, error: RowError) -> None:
        for position in positions(mask):
            self.setdefault(position, error)

    def each(self, function: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
        """Apply `function` row by row. A row that has or gets a fault gives None."""
        results: list[Any] = []
        for position, arguments in enumerate(zip(*columns, strict=True)):
            try:
                results.append(None if position in self else function(*arguments))
            except RowError as error:
                self[position] = RowError(*error.args)  # a traceback would keep the batch alive
                results.append(None)
        return results

    def absorb(self, later: "Problems", size: int) -> None:
        """Add faults that were found among the rows without one, and numbered among those."""
        if later:
            places = positions(self.keep(size))
            self.update({places[position]: error for position, error in later.items()})

    def keep(self, size: int) -> pa.Array:
        mask = np.ones(size, bool)
        mask[list(self)] = False
        return pa.array(mask)


def positions(mask: pa.Array) -> list[int]:
    if not mask.true_count:
        return []
    return np.flatnonzero(mask.fill_null(False).to_numpy(zero_copy_only=False)).tolist()


def positions_by_value(column: pa.Array) -> dict[Any, np.ndarray]:
    """In the order in which the values first appear. Nulls are left out."""
    coded = column.dictionary_encode()
    codes = coded.indices.fill_null(len(coded.dictionary)).to_numpy()
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))
    return dict(zip(coded.dictionary.to_pylist(), groups, strict=False))


def places_in(file: str | None, lines: pa.Array) -> pa.StructArray:
    """Where some rows are in the source. A file that is not text has null lines."""
    files = pa.repeat(pa.scalar(file, pa.string()), len(lines))
    return pa.StructArray.from_arrays([files, lines.cast(pa.int64())], ["file", "line"])


def entry(
    split: str, row: int, stage: str, error: RowError, record: Any, place: dict[str, Any]
) -> Entry:
    return {
        "split": split,
        "row": row,
        "stage": stage,
        "reason": error.reason,
        "detail": shorten(redact(error.detail), 600),
        **place,
        **({"matched": as_json_value(error.matched)} if error.matched else {}),
        "record": as_json_value(record),
    }


def json_lines(entries: Iterable[Entry]) -> Iterator[bytes]:
    return (to_json(entry).encode() + b"\n" for entry in entries)


@dataclass(frozen=True)
class Batch:
    split: str
    rows: pa.Array
    """Each record's position in its source split."""
    records: Records
    columns: Columns = field(default_factory=dict)
    """What the stages so far have added."""
    places: pa.StructArray | None = None
    """Each record's `file` and `line`, if it was read from a source."""

    def __len__(self) -> int:
        return len(self.rows)

    def add(self, columns: Columns) -> "Batch":
        return replace(self, columns={**self.columns, **columns})

    def filter(self, keep: pa.Array) -> "Batch":
        if keep.true_count == len(self):
            return self
        return self.rearranged(lambda column: column.filter(keep), self.records.filter(keep))

    def slice(self, start: int, length: int) -> "Batch":
        records = self.records.slice(start, length)
        return self.rearranged(lambda column: column.slice(start, length), records)

    def rearranged(self, pick: Callable[[pa.Array], pa.Array], records: Records) -> "Batch":
        """The rows that `pick` takes from each column, with these as their records."""
        columns = {name: pick(column) for name, column in self.columns.items()}
        places = None if self.places is None else pick(self.places)
        return Batch(self.split, pick(self.rows), records, columns, places)

    def entries(self, stage: str, problems: Problems, *, with_records: bool = True) -> list[Entry]:
        """One for each row that has a fault."""
        if not problems:
            return []
        faulty = replace(self, columns={}).filter(pc.invert(problems.keep(len(self))))
        records = faulty.records.to_dicts() if with_records else [None] * len(faulty)
        places = [{}] * len(faulty) if faulty.places is None else faulty.places.to_pylist()
        rows = zip(sorted(problems), faulty.rows.to_pylist(), records, places, strict=True)
        return [
            entry(self.split, row, stage, problems[at], record, place)
            for at, row, record, place in rows
        ]

    def set_aside(self, stage: str, problems: Problems) -> tuple["Batch", list[Entry]]:
        """The rows without a fault, and an entry for each of the others."""
        kept = self.filter(problems.keep(len(self))) if problems else self
        return kept, self.entries(stage, problems)

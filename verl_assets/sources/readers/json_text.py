"""JSON Lines, and JSON documents: an array of records, or one wrapped in an object."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from verl_assets.errors import DataError, RowError
from verl_assets.records.arrow_files import by_size
from verl_assets.records.batch import places_in
from verl_assets.records.table import Records
from verl_assets.records.values import (
    LENIENT,
    MAX_DEPTH,
    MAX_RECORD_BYTES,
    check_depth,
    from_json,
    from_json_lines,
    too_deep,
)
from verl_assets.sources.readers.base import Broken, Chunk, Reading, chunks
from verl_assets.sources.readers.nesting import keyed_records
from verl_assets.sources.readers.regular_json import regular_records

SUFFIXES = (".jsonl", ".ndjson", ".json")
_BLOCK = 1 << 20
_LINES_AT_ONCE = 256
_BETWEEN = re.compile(r"[\s,]*")
_ARRAY = re.compile(r"\[\s*[{\]]")
_PRETTY_OBJECT = re.compile(r"\{\s*?\n")

Item = tuple[Any, int, int | None]
"""A record, its size, and the line on which it starts."""


def read(reading: Reading) -> Iterator[Chunk]:
    notes: list[str] = []
    if is_line_delimited(reading):
        return _line_chunks(reading)
    return chunks(_document(reading, notes), notes)


def is_line_delimited(reading: Reading) -> bool:
    with reading.open_text() as stream:
        start = stream.read(_BLOCK).lstrip()
    if _ARRAY.match(start) or _PRETTY_OBJECT.match(start):
        return False
    return reading.suffix != ".json" or bool(re.match(r"\{.*\}[ \t]*\n\s*\{", start))


def _line_chunks(reading: Reading) -> Iterator[Chunk]:
    """Arrow parses the blocks for as long as it gives exactly what Python would."""
    first, is_regular = 1, True
    for block in reading.blocks():
        if is_regular and (table := regular_records(block)) is not None:
            for piece in by_size(table.to_batches()):
                lines = pa.array(np.arange(first, first := first + len(piece)))
                yield Chunk(Records(piece, len(piece)), places=places_in(None, lines))
        else:
            yield from chunks(_values(block, first, reading))
            first, is_regular = first + block.count("\n"), False


def _values(block: str, first: int, reading: Reading) -> Iterator[Item]:
    lines = block.removesuffix("\n").split("\n")
    for start in range(0, len(lines), _LINES_AT_ONCE):
        some = lines[start : start + _LINES_AT_ONCE]
        values = from_json_lines(some)
        if values is None:
            yield from _one_by_one(some, first + start, reading)
        else:
            checked = values if _are_flat(values) else map(_within_depth, values, some)
            yield from zip(checked, map(len, some), itertools.count(first + start))


def _are_flat(values: list[Any]) -> bool:
    if set(map(type, values)) != {dict}:
        return False
    fields = itertools.chain.from_iterable(map(dict.values, values))
    return {dict, list}.isdisjoint(map(type, fields))


def _one_by_one(lines: list[str], first: int, reading: Reading) -> Iterator[Item]:
    for number, line in enumerate(lines, first):
        if not line.strip():
            continue
        try:
            # A byte-order mark in mid-file is where two files were joined.
            item = _within_depth(from_json(line.removeprefix("\ufeff")), line)
        except RecursionError:
            item = Broken(too_deep(), line)
        except ValueError as error:
            problem = getattr(error, "msg", error)
            detail = f"line {number} of {reading.name} is not valid JSON: {problem}"
            item = Broken(RowError("unreadable", detail), line)
        yield item, len(line), number


def _within_depth(value: Any, text: str) -> Any:
    if len(text) > 2 * MAX_DEPTH and text.count("{") + text.count("[") > MAX_DEPTH:
        try:
            check_depth(value)
        except RowError as error:
            return Broken(error, text)
    return value


def _document(reading: Reading, notes: list[str]) -> Iterator[Item]:
    with reading.open_text() as stream:
        scanner = _Scanner(stream, reading)
        if scanner.peek() == "[":
            yield from scanner.arrays()
            return
        values = scanner.loose_values()
        first = list(itertools.islice(values, 2))
        if len(first) == 1 and isinstance(first[0][0], dict):
            yield from _unwrap(*first[0][:2], reading.name, notes)
        else:
            yield from itertools.chain(first, values)


def _unwrap(document: dict[str, Any], size: int, name: str, notes: list[str]) -> list[Item]:
    if records := keyed_records(document):
        return [(record, size // len(records), None) for record in records]
    lists = [key for key, value in document.items() if _holds_records(value)]
    if len(lists) == 1:
        key, records = lists[0], document[lists[0]]
        if others := [k for k, v in document.items() if k != key and isinstance(v, dict | list)]:
            left = ", ".join(others[:8])
            notes.append(f"The records of {name} are those under '{key}'. Not read: {left}.")
        return [(record, size // len(records), None) for record in records]
    if lists or (len(document) > 1 and all(isinstance(v, dict | list) for v in document.values())):
        raise DataError(
            f"{name} is one object with the keys {', '.join(list(document)[:8])}, so its records "
            "are ambiguous. Save each split as an array of records or as JSON Lines "
            "(in pandas: orient='records')."
        )
    return [(document, size, None)]


def _holds_records(value: Any) -> bool:
    """A conversation does not: it is a field of one record."""
    first = next((x for x in value if isinstance(x, dict)), None) if type(value) is list else None
    return first is not None and not {"role", "from"} & first.keys()


class _Scanner:
    """Reads one JSON value at a time, so that an array need not fit in memory."""

    def __init__(self, stream: Any, reading: Reading) -> None:
        self.stream, self.reading = stream, reading
        self.text, self.at = "", 0
        self.line, self.counted = 1, 0

    def _more(self) -> bool:
        unread = len(self.text) - self.at
        if unread > MAX_RECORD_BYTES:
            raise self.reading.too_large()
        block = self.stream.read(max(_BLOCK, unread))
        if block:
            self._line_at(self.at)
            self.text, self.at, self.counted = self.text[self.at :] + block, 0, 0
        return bool(block)

    def peek(self) -> str:
        while True:
            self.at = _BETWEEN.match(self.text, self.at).end()  # type: ignore[union-attr]
            if self.at < len(self.text) or not self._more():
                return self.text[self.at : self.at + 1]

    def arrays(self) -> Iterator[Item]:
        while self.peek():
            if self.peek() != "[":
                raise self._invalid("text follows the array", self.at)
            self.at += 1
            yield from self.values()
            if self.peek() != "]":
                raise self._invalid("the array is never closed", self.at)
            self.at += 1

    def loose_values(self) -> Iterator[Item]:
        """Values that follow one another with no array around them."""
        yield from self.values()
        while self.peek():
            where = f"line {self._line_at(self.at)} of {self.reading.name}"
            detail = f"{where} has a ']' that closes no array"
            yield Broken(RowError("unreadable", detail), "]"), 1, self.line
            self.at += 1
            yield from self.values()

    def values(self) -> Iterator[Item]:
        while self.peek() not in ("", "]"):
            try:
                value, end = LENIENT.raw_decode(self.text, self.at)
            except RecursionError:
                raise self._invalid(too_deep().detail, self.at) from None
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self.text) - 16
                if cut and self._more():
                    continue
                raise self._invalid(error.msg, error.pos) from None
            if end < len(self.text) or not self._more():
                line, text, self.at = self._line_at(self.at), self.text[self.at : end], end
                yield _within_depth(value, text), len(text), line

    def _line_at(self, position: int) -> int:
        """Positions only move forward, so each line end is counted once."""
        self.line += self.text.count("\n", self.counted, position)
        self.counted = position
        return self.line

    def _invalid(self, problem: str, position: int) -> DataError:
        line = self._line_at(position)
        return DataError(
            f"{self.reading.name} is not valid JSON at line {line}: {problem}. "
            "Correct it there. In JSON Lines, a broken record would cost only its own row."
        )

"""JSON Lines, and JSON documents: an array of records, or one wrapped in an object."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from verl_assets.errors import DataError, RowError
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

SUFFIXES = (".jsonl", ".ndjson", ".json")
_BLOCK = 1 << 20
_BETWEEN = re.compile(r"[\s,]*")
_ARRAY = re.compile(r"\[\s*[{\]]")
_PRETTY_OBJECT = re.compile(r"\{\s*?\n")


def read(reading: Reading) -> Iterator[Chunk]:
    return chunks(_lines(reading) if is_line_delimited(reading) else _document(reading))


def is_line_delimited(reading: Reading) -> bool:
    with reading.open_text() as stream:
        start = stream.read(_BLOCK).lstrip()
    if _ARRAY.match(start) or _PRETTY_OBJECT.match(start):
        return False
    return reading.suffix != ".json" or bool(re.match(r"\{.*\}[ \t]*\n\s*\{", start))


def _lines(reading: Reading) -> Iterator[tuple[Any, int]]:
    first = 1
    for block in reading.blocks():
        lines = block.removesuffix("\n").split("\n")
        values = from_json_lines(block, lines)
        if values is None:
            yield from _one_by_one(lines, first, reading)
        else:
            checked = values if _are_flat(values) else map(_within_depth, values, lines)
            yield from zip(checked, map(len, lines), strict=True)
        first += len(lines)


def _are_flat(values: list[Any]) -> bool:
    if set(map(type, values)) != {dict}:
        return False
    fields = itertools.chain.from_iterable(map(dict.values, values))
    return {dict, list}.isdisjoint(map(type, fields))


def _one_by_one(lines: list[str], first: int, reading: Reading) -> Iterator[tuple[Any, int]]:
    for number, line in enumerate(lines, first):
        if not line.strip():
            continue
        try:
            # A mark in mid-file is where two files were joined.
            item = _within_depth(from_json(line.removeprefix("\ufeff")), line)
        except RecursionError:
            item = Broken(too_deep(), line)
        except ValueError as error:
            problem = getattr(error, "msg", error)
            detail = f"line {number} of {reading.name} is not valid JSON: {problem}"
            item = Broken(RowError("unreadable", detail), line)
        yield item, len(line)


def _within_depth(value: Any, text: str) -> Any:
    if len(text) > 2 * MAX_DEPTH and text.count("{") + text.count("[") > MAX_DEPTH:
        try:
            check_depth(value)
        except RowError as error:
            return Broken(error, text)
    return value


def _document(reading: Reading) -> Iterator[tuple[Any, int]]:
    with reading.open_text() as stream:
        scanner = _Scanner(stream, reading)
        if scanner.peek() == "[":
            yield from scanner.arrays()
            return
        values = scanner.values()
        first = list(itertools.islice(values, 2))
        if len(first) == 1 and isinstance(first[0][0], dict):
            yield from _unwrap(*first[0], reading.name)
        else:
            yield from itertools.chain(first, values)


def _unwrap(document: dict[str, Any], size: int, name: str) -> list[tuple[Any, int]]:
    lists = [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
        if not {"role", "from"} & value[0].keys()  # a conversation is a field of one record
    ]
    if len(lists) == 1:
        return [(record, size // len(document[lists[0]])) for record in document[lists[0]]]
    if lists or (len(document) > 1 and all(isinstance(v, dict | list) for v in document.values())):
        raise DataError(
            f"{name} is one object with the keys {', '.join(list(document)[:8])}, so its records "
            "are ambiguous. Save each split as an array of records or as JSON Lines "
            "(in pandas: orient='records')."
        )
    return [(document, size)]


class _Scanner:
    """Reads one JSON value at a time, so that an array need not fit in memory."""

    def __init__(self, stream: Any, reading: Reading) -> None:
        self.stream, self.reading = stream, reading
        self.text, self.at, self.line = "", 0, 1

    def _more(self) -> bool:
        unread = len(self.text) - self.at
        if unread > MAX_RECORD_BYTES:
            raise self.reading.too_large()
        block = self.stream.read(max(_BLOCK, unread))
        if block:
            self.line += self.text.count("\n", 0, self.at)
            self.text, self.at = self.text[self.at :] + block, 0
        return bool(block)

    def peek(self) -> str:
        while True:
            self.at = _BETWEEN.match(self.text, self.at).end()  # type: ignore[union-attr]
            if self.at < len(self.text) or not self._more():
                return self.text[self.at : self.at + 1]

    def arrays(self) -> Iterator[tuple[Any, int]]:
        while self.peek():
            if self.peek() != "[":
                raise self._invalid("text follows the array", self.at)
            self.at += 1
            yield from self.values()
            if self.peek() != "]":
                raise self._invalid("the array is never closed", self.at)
            self.at += 1

    def values(self) -> Iterator[tuple[Any, int]]:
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
                text, self.at = self.text[self.at : end], end
                yield _within_depth(value, text), len(text)

    def _invalid(self, problem: str, position: int) -> DataError:
        line = self.line + self.text.count("\n", 0, position)
        return DataError(
            f"{self.reading.name} is not valid JSON at line {line}: {problem}. "
            "Mend it there. In JSON Lines, a broken record would cost only its own row."
        )
